"""A translation memory: an index of a parallel corpus, for exact and for close matches."""

import collections
import contextlib
import functools
import hashlib
import itertools
import os
import sqlite3
import tempfile
import threading
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Protocol

import regex
from rapidfuzz import fuzz, process

from dempt_jax.config.schema import FileOptions
from dempt_jax.errors import DemptError
from dempt_jax.files import cache_folder
from dempt_jax.formats.common.pieces import Side
from dempt_jax.formats.corpus import open_pair
from dempt_jax.formats.input_file import InputFile
from dempt_jax.formats.outlines import Outline, align_outlines, selected_sentences
from dempt_jax.reporting import log
from dempt_jax.text.documents import as_one_line, clean
from dempt_jax.text.languages import LETTER, UNSPACED
from dempt_jax.translation.journal import key_of
from dempt_jax.translation.records import Match

#: The least likeness of a close match, from 0 to 1.
CLOSE = 0.6

_VERSION = 1  # Of the index, which is only a cache.
#: Without spaces, each two neighbouring characters serve as a word.
_WORD = regex.compile(rf"({LETTER}+)|(?=([{UNSPACED}]{{2}}))")
#: How many entries of the rarest words are read, and how many units are then compared in full.
_ENTRIES, _COMPARED = 4000, 100
_LONGEST = 2000  # Characters. A longer sentence has only exact matches.

_SCHEMA = """
CREATE TABLE units (source TEXT, target TEXT, own INTEGER, before INTEGER, after INTEGER);
CREATE VIRTUAL TABLE words USING fts5(text, content='', detail=none, columnsize=0, tokenize=ascii);
"""
_INDEXES = """
CREATE INDEX by_before ON units (own, before);
CREATE INDEX by_after ON units (own, after);
INSERT INTO words (words) VALUES ('optimize');
CREATE VIRTUAL TABLE temp.vocabulary USING fts5vocab(main, words, row);
CREATE TABLE counts (word TEXT PRIMARY KEY, units INTEGER) WITHOUT ROWID;
INSERT INTO counts SELECT term, doc FROM vocabulary;
"""
#: An exact match with both of a sentence's neighbours is best, then one with either.
_EXACT = "before = :before AND after = :after", "before = :before", "after = :after", "1"


class Matcher(Protocol):
    """What translation asks of a memory."""

    def exact(self, sentence: str, before: str = "", after: str = "") -> str | None: ...

    def closest(self, sentence: str) -> Match | None: ...


class Memory:
    """Finds a sentence's earlier translations. `digest` identifies its contents.

    Threads may share it.
    """

    def __init__(self, index: Path, digest: str) -> None:
        self.digest = digest
        self._database = sqlite3.connect(
            f"{index.as_uri()}?mode=ro&immutable=1",
            uri=True,
            check_same_thread=False,
        )
        self._lock, self._cached = threading.Lock(), functools.lru_cache(1 << 14)(self._closest)

    @classmethod
    def open(cls, files: Sequence[str], side: Side) -> "Memory":
        """Opens a source and a target, or one file with both. It is indexed if it is new."""
        if not 1 <= len(files) <= 2:
            raise DemptError("A memory is a source and a target, or one file with both.")
        # Of the flags for reading files, only the encoding applies to it.
        own = Side(
            "source",
            side.source_lang,
            side.target_lang,
            FileOptions(encoding=side.options.encoding),
        )
        texts = open_pair(files[0], files[1] if len(files) > 1 else None, own)
        digest = key_of(_VERSION, *(text.identity() for text in texts))
        with contextlib.ExitStack() as stack:
            folder = cache_folder("memories") or Path(
                stack.enter_context(tempfile.TemporaryDirectory())
            )
            if not (index := folder.absolute() / f"{digest}.sqlite").exists():
                log.info(f"Indexing {texts[0].name}, once.")
                _build(index, _units(texts))
            return cls(index, digest)

    def exact(self, sentence: str, before: str = "", after: str = "") -> str | None:
        """Returns the translation of this very sentence: the latest with the same neighbours."""
        texts = {"own": sentence, "before": before, "after": after}
        values = {name: _hash(text) for name, text in texts.items()} | {"source": _normal(sentence)}
        for condition in _EXACT:
            query = (
                f"SELECT target FROM units WHERE own = :own AND source = :source AND {condition}"
            )
            with self._lock:
                found = self._database.execute(
                    f"{query} ORDER BY rowid DESC LIMIT 1", values
                ).fetchone()
            if found:
                return str(found[0])
        return None

    def closest(self, sentence: str) -> Match | None:
        """Returns the unit whose source is most like the sentence, if it is `CLOSE`."""
        with self._lock:
            return self._cached(sentence)

    def _closest(self, sentence: str) -> Match | None:
        sentence = _normal(sentence)
        numbers = self._candidates(sentence) if len(sentence) <= _LONGEST else []
        query = f"SELECT source, target FROM units WHERE rowid IN ({', '.join('?' * len(numbers))})"
        units = self._database.execute(f"{query} ORDER BY rowid DESC", numbers).fetchall()
        return best_match(sentence, units)

    def _candidates(self, sentence: str) -> list[int]:
        """Returns the units that share most of the sentence's rarest words."""
        query, votes = "SELECT units, word FROM counts WHERE word = ?", collections.Counter[int]()
        known = sorted(row for w in _words(sentence) for row in self._database.execute(query, [w]))
        totals = itertools.accumulate(count for count, _ in known)
        rare = [word for (_, word), total in zip(known, totals, strict=True) if total <= _ENTRIES]
        # Commoner words count only two together, which few units have.
        common = [word for _, word in known[len(rare) :][:4]]
        pairs = list(itertools.combinations(common, 2)) if len(rare) < 3 else []
        for words in [*zip(rare), *(pairs or zip(common[:1] if not rare else []))]:
            wanted = " AND ".join(f'"{word}"' for word in words)
            search = "SELECT rowid FROM words WHERE words MATCH ? ORDER BY rowid DESC LIMIT ?"
            limit = _ENTRIES if len(words) == 1 else _ENTRIES // 10
            votes.update(number for (number,) in self._database.execute(search, [wanted, limit]))
        return [number for number, _ in votes.most_common(_COMPARED)]


def best_match(sentence: str, units: Sequence[tuple[str, str]]) -> Match | None:
    """Returns the first of the pairs whose source is most like the sentence, if it is `CLOSE`."""
    sources = [source for source, _ in units]
    best = process.extractOne(sentence, sources, scorer=fuzz.ratio, score_cutoff=100 * CLOSE)
    return Match(best[0], units[best[2]][1], round(best[1] / 100, 3)) if best else None


def _units(texts: Sequence[InputFile]) -> Iterator[tuple[str, str, int, int, int]]:
    """Yields each pair with both sides, and the hashes of its source and of the neighbours."""
    selections = align_outlines(texts, [Outline.of(text.pieces(limited=False)) for text in texts])
    pairs = zip(*map(selected_sentences, texts, selections), strict=True)
    hashed = ((_normal(source), as_one_line(target), _hash(source)) for source, target in pairs)
    ends, nothing = set(selections[0].ends.tolist()), _hash("")
    before, padded = nothing, itertools.chain(hashed, [("", "", nothing)])
    for number, ((source, target, own), (*_, after)) in enumerate(itertools.pairwise(padded), 1):
        if source and target:
            yield source, target, own, before, nothing if number in ends else after
        before = nothing if number in ends else own


def _build(index: Path, units: Iterable[tuple[str, str, int, int, int]]) -> None:
    """Writes the index under another name first, so that only a whole one is ever found."""
    partial = index.with_suffix(f".{os.getpid()}.partial")
    try:
        with contextlib.closing(sqlite3.connect(partial)) as database:
            database.create_function("words_of", 1, lambda text: " ".join(_words(text[:_LONGEST])))
            database.executescript(f"PRAGMA journal_mode = OFF; {_SCHEMA}")
            database.executemany("INSERT INTO units VALUES (?, ?, ?, ?, ?)", units)
            # A source that comes again is indexed once, with its latest translation.
            database.execute(
                "INSERT INTO words (rowid, text) SELECT rowid, words_of(source) FROM units "
                "WHERE rowid IN (SELECT max(rowid) FROM units GROUP BY own)"
            )
            database.executescript(_INDEXES)
        partial.replace(index)
    except sqlite3.Error as error:
        raise DemptError(f"Cannot index the memory in {index.parent}: {error}.") from error
    finally:
        partial.unlink(missing_ok=True)


def _normal(text: str) -> str:
    return " ".join(clean(text).split())


def _hash(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(_normal(text).encode(), digest_size=7).digest())


def _words(text: str) -> set[str]:
    return {word or pair for word, pair in _WORD.findall(text.lower().replace("_", " "))}
