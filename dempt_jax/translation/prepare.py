"""Cuts segments into the sentences that a model gets, and takes their protected items out.

A segment is plain text, whether it comes from a format, a review or a caller. Its placeholders,
tags, addresses and emoji become nodes, and go back into its translation as a format's markup does.
"""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from dempt_jax.backends.interface import Place
from dempt_jax.markup.nodes import Atom, Gap, Node
from dempt_jax.markup.parsing import BLOCK_TAG, Edge, paired, parse_items
from dempt_jax.markup.units import Unit, plain_unit, prose_unit
from dempt_jax.text.documents import Document, annotation_for, kept_for, line_of
from dempt_jax.text.languages import Languages
from dempt_jax.text.protected import Syntaxes, as_asked, find_items
from dempt_jax.text.syntax.access_keys import AccessKey
from dempt_jax.text.syntax.icu import sample_counts
from dempt_jax.text.syntax.item import Item

_ADDRESS_SHOWN = 40  # The model sees this much of an address. More would only cost tokens.


class Plan(NamedTuple):
    """How one segment is translated."""

    #: Its text as a tree, with a segment for each of the model's sentences.
    unit: Unit
    #: Its text with the target's plural forms and no access key, and the items in that.
    source: str
    items: Sequence[Item]
    access_key: AccessKey | None
    #: Where the unit's sentences, and its phrases, stand among the model's documents.
    sentences: Sequence[Place] = ()
    phrases: Sequence[Place] = ()


class Prepared(NamedTuple):
    """Documents of segments, the documents that the model gets, and the plans that link them."""

    segments: Sequence[Document]
    #: One for each document of segments, and then one for each phrase.
    sentences: Sequence[Document]
    plans: Mapping[Place, Plan]


def prepare(documents: Sequence[Document], languages: Languages) -> Prepared:
    plans, of_sentences = dict[Place, Plan](), list[Document]()
    phrases: dict[str, tuple[Place, Document]] = {}
    for d, document in enumerate(documents):
        owned: list[tuple[int, str]] = []  # Each sentence, after the number of its segment.
        for s, text in enumerate(document):
            syntaxes = annotation_for(document, s).syntaxes
            plan = _plan(text, syntaxes, languages, is_kept=bool(kept_for(document, s)))
            unit = plan.unit
            for phrase in unit.phrases:
                alone = Document([phrase], line=line_of(document, s), file=document.file)
                phrases.setdefault(phrase, (Place(len(documents) + len(phrases), 0), alone))
            places = [Place(d, len(owned) + n) for n in range(len(unit.segments))]
            of_phrases = [phrases[phrase][0] for phrase in unit.phrases]
            plans[Place(d, s)] = plan._replace(sentences=places, phrases=of_phrases)
            owned += [(s, sentence.text) for sentence in unit.segments]
        of_sentences.append(_with_sentences(document, owned))
    return Prepared(documents, [*of_sentences, *(alone for _, alone in phrases.values())], plans)


def _plan(text: str, syntaxes: Syntaxes, languages: Languages, is_kept: bool) -> Plan:
    if is_kept:  # It only serves as context.
        return Plan(plain_unit(text), text, (), None)
    source, key = as_asked(text, syntaxes, languages[1])
    items, samples = find_items(source, syntaxes), sample_counts(source, languages[1])
    node_of = functools.partial(_node, samples)
    nodes = paired(parse_items(source, node_of, syntaxes)) if items else [source]
    unit = prose_unit(nodes, 0, languages[0])
    is_one_plain_sentence = not items and len(unit.segments) == 1
    return Plan(plain_unit(source) if is_one_plain_sentence else unit, source, items, key)


def _node(samples: Mapping[int, str], item: Item) -> Node:
    """Returns an item's node. `samples` has the numbers that the model sees for some counts."""
    if item.kind == "syntax" or BLOCK_TAG.match(item.text):
        return Gap(item.text, "stop")
    if item.kind == "address":
        return _address(item.text)
    if item.edge:
        return Edge(item.text, syntax=item.syntax, closes=item.edge == "close")
    return Atom(item.text, samples.get(item.start, item.text) if item.kind == "placeholder" else "")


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
