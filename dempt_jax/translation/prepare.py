"""Cuts segments into the sentences that a model gets, and takes their protected items out.

A segment is plain text, whether it comes from a format, a review or a caller. Its placeholders,
tags, addresses and emoji become nodes, and go back into its translation as a format's markup does.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from dempt_jax.backends.interface import Place
from dempt_jax.markup.nodes import Atom, Gap, Node
from dempt_jax.markup.parsing import BLOCK_TAG, paired, parse_items
from dempt_jax.markup.units import Unit, plain_unit, prose_unit
from dempt_jax.text.documents import Document, annotation_for, kept_for, line_of
from dempt_jax.text.protected import Item, Kind, find_items

_ADDRESS_SHOWN = 40  # The model sees this much of an address. More would only cost tokens.


class Plan(NamedTuple):
    """How one segment is translated."""

    #: Its text as a tree, with a segment for each of the model's sentences.
    unit: Unit
    #: The kinds of protected item in it.
    kinds: frozenset[Kind]
    #: Where the unit's sentences, and its phrases, stand among the model's documents.
    sentences: Sequence[Place]
    phrases: Sequence[Place]


class Prepared(NamedTuple):
    """Documents of segments, the documents that the model gets, and the plans that link them."""

    segments: Sequence[Document]
    #: One for each document of segments, and then one for each phrase.
    sentences: Sequence[Document]
    plans: Mapping[Place, Plan]


def prepare(documents: Sequence[Document], lang: str) -> Prepared:
    plans, of_sentences = dict[Place, Plan](), list[Document]()
    phrases: dict[str, tuple[Place, Document]] = {}
    for d, document in enumerate(documents):
        owned: list[tuple[int, str]] = []  # Each sentence, after the number of its segment.
        for s, text in enumerate(document):
            unit, kinds = _protected(text, lang, is_kept=bool(kept_for(document, s)))
            for phrase in unit.phrases:
                alone = Document([phrase], line=line_of(document, s), file=document.file)
                phrases.setdefault(phrase, (Place(len(documents) + len(phrases), 0), alone))
            places = [Place(d, len(owned) + n) for n in range(len(unit.segments))]
            plans[Place(d, s)] = Plan(unit, kinds, places, [phrases[p][0] for p in unit.phrases])
            owned += [(s, sentence.text) for sentence in unit.segments]
        of_sentences.append(_with_sentences(document, owned))
    return Prepared(documents, [*of_sentences, *(alone for _, alone in phrases.values())], plans)


def _protected(text: str, lang: str, is_kept: bool) -> tuple[Unit, frozenset[Kind]]:
    if is_kept:  # It only serves as context.
        return plain_unit(text), frozenset()
    kinds = frozenset(item.kind for item in find_items(text))
    unit = prose_unit(paired(parse_items(text, _node)) if kinds else [text], 0, lang)
    is_one_plain_sentence = not kinds and len(unit.segments) == 1
    return plain_unit(text) if is_one_plain_sentence else unit, kinds


def _node(item: Item) -> Node:
    """Returns an item's node. The model sees placeholders and addresses, but no tags or emoji."""
    if item.kind == "syntax" or BLOCK_TAG.match(item.text):
        return Gap(item.text, "stop")
    if item.kind == "address":
        return _address(item.text)
    return Atom(item.text, item.text if item.kind == "placeholder" else "")


def _address(raw: str) -> Atom:
    """Returns an atom for a web or mail address, of which the model sees at most the start."""
    if len(raw) <= _ADDRESS_SHOWN:
        return Atom(raw, raw)
    start = raw[:_ADDRESS_SHOWN].rpartition("/")[0]
    return Atom(raw, start if "." in start else raw[:100])


def _with_sentences(document: Document, owned: Sequence[tuple[int, str]]) -> Document:
    """Returns the document of these sentences, each with what is known about its segment."""
    return replace(
        document,
        sentences=[text for _, text in owned],
        lines=[line for s, _ in owned if (line := line_of(document, s)) is not None],
        kept=[kept_for(document, s) for s, _ in owned],
        annotations=[annotation_for(document, s) for s, _ in owned],
    )
