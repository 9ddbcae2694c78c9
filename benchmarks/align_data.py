"""Documents with known links: Text+Berg, and aligned corpora that are disturbed by a seed."""

import itertools
import json
import os
import random
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from dempt_jax import read_documents
from dempt_jax.text.shots import TextPair

#: The numbers of a link's source and target sentences.
Numbers = tuple[tuple[int, ...], tuple[int, ...]]

_CLAUSE_END = re.compile(r"(?<=.{15}[,;:]) (?=.{15})|(?<=.{6}[，；：])(?=.{6})")
_NTREX = {"en": "src.eng", "de": "ref.deu", "fr": "ref.fra", "zh": "ref.zho-CN"}


class Case(NamedTuple):
    """A document, its translation and their true links."""

    source: list[str]
    target: list[str]
    links: list[Numbers]


class Rates(NamedTuple):
    """How often each disturbance happens. It falls on either side with equal chance."""

    #: Two to four sentences become one line.
    merge: float = 0.0
    #: One to five sentences are left out.
    omit: float = 0.0
    #: A sentence is cut at the ends of clauses.
    split: float = 0.0
    #: The boundary between two sentences moves to the end of a clause.
    shift: float = 0.0
    #: A few words from elsewhere are put in, like a caption.
    insert: float = 0.0
    #: A sentence loses a stretch of its words, as in a free translation.
    shorten: float = 0.0
    #: A character is misread, as by OCR.
    misread: float = 0.0


MERGED = Rates(merge=0.10, omit=0.05)
ROUGH = Rates(merge=0.12, omit=0.03, split=0.16, shift=0.05, insert=0.03, shorten=0.2, misread=0.01)


def data_folder() -> Path:
    if "DEMPT_DATA" not in os.environ:
        raise SystemExit("Set DEMPT_DATA to the folder of news-commentary, ntrex and the others.")
    return Path(os.environ["DEMPT_DATA"])


def text_berg() -> Case:
    folder = data_folder() / "text-berg-de-fr"
    source, target, links = (
        (folder / f"dev.{ending}").read_text(encoding="utf-8").removesuffix("\n").split("\n")
        for ending in ("de", "fr", "defr")
    )
    sides = ([tuple(json.loads(side)) for side in line.split(":")] for line in links)
    return Case([*map(str.strip, source)], [*map(str.strip, target)], [(a, b) for a, b in sides])


def news_commentary(pair: str, split: str) -> list[list[TextPair]]:
    folder = data_folder() / "news-commentary" / pair
    return _parallel([folder / f"{split}.{code}" for code in pair.split("-")])


def ntrex(pair: str) -> list[list[TextPair]]:
    names = (f"newstest2019-{_NTREX[code]}.txt" for code in pair.split("-"))
    return _parallel([data_folder() / "ntrex" / name for name in names])


def _parallel(paths: Sequence[Path]) -> list[list[TextPair]]:
    documents = zip(*map(read_documents, paths), strict=True)
    return [[pair for pair in zip(a, b, strict=True) if all(pair)] for a, b in documents]


def disturb(pairs: Sequence[TextPair], rates: Rates, rng: random.Random) -> Case:
    """Disturbs an aligned document, and keeps track of its links."""
    case, position = Case([], [], []), 0
    kinds = "merge", "omit", "split", "shift", "insert"
    chances = [getattr(rates, kind) for kind in kinds]

    def add(side: int, changed: Sequence[str], other: Sequence[str]) -> None:
        numbers = []
        for own, new in zip(case, (other, changed) if side else (changed, other), strict=False):
            numbers.append(tuple(range(len(own), len(own) + len(new))))
            own += [_misread(text, rates.misread, rng) for text in new]
        case.links.append((numbers[0], numbers[1]))

    while position < len(pairs):
        (kind,) = rng.choices([*kinds, "keep"], [*chances, 1 - sum(chances)])
        counts = {
            "merge": rng.choices([2, 3, 4], [80, 16, 4])[0],
            "omit": rng.choices([1, 2, 3, 5], [70, 15, 10, 5])[0],
            "shift": 2,
            "insert": 0,
        }
        side, taken = rng.randrange(2), pairs[position : position + counts.get(kind, 1)]
        position += len(taken)
        changed, other = [p[side] for p in taken], [p[1 - side] for p in taken]
        if changed and rng.random() < rates.shorten:
            changed[0] = _shorten(changed[0], rng)
        if kind == "omit":
            for sentence in other:
                add(side, [], [sentence])
        elif kind == "insert":
            for _ in range(rng.choice([1, 1, 2, 3])):
                words = rng.choice(pairs)[side].split()
                add(side, [" ".join(words[-rng.randint(1, 8) :])[-60:].capitalize()], [])
        elif kind == "merge":
            add(side, [_join(changed, rng)], other)
        elif kind == "split":
            add(side, _split(changed[0], rng.choice([1, 1, 1, 2]), rng), other)
        elif kind == "shift":
            parts = _split(changed[0], 1, rng)
            add(side, [*parts[:-1], _join([parts[-1], *changed[1:]], rng)], other)
        else:
            add(side, changed, other)
    return case


def _join(sentences: Sequence[str], rng: random.Random) -> str:
    """Joins sentences as a splitter would that misses their ends, or as a translator would."""
    if rng.random() < 0.5:
        return " ".join(sentences)
    return ", ".join([*(sentence.rstrip(".。") for sentence in sentences[:-1]), sentences[-1]])


def _split(sentence: str, cuts: int, rng: random.Random) -> list[str]:
    """Cuts a sentence at the ends of clauses. The parts may be dressed as sentences."""
    ends = [match.end() for match in _CLAUSE_END.finditer(sentence)]
    chosen = sorted(rng.sample(ends, min(cuts, len(ends))))
    parts = [sentence[a:b].strip() for a, b in itertools.pairwise([0, *chosen, len(sentence)])]
    if rng.random() < 0.5:
        return parts
    parts = [*(f"{part[:-1]}." for part in parts[:-1]), parts[-1]]
    return [part[0].upper() + part[1:] for part in parts]


def _shorten(sentence: str, rng: random.Random) -> str:
    words = sentence.split()
    count = int(len(words) * rng.uniform(0.1, 0.5))
    start = rng.randrange(len(words) - count)
    return " ".join(words[:start] + words[start + count :])


def _misread(text: str, rate: float, rng: random.Random) -> str:
    return "".join(rng.choice("ilnrec1'") if rate and rng.random() < rate else c for c in text)
