"""A translation memory: an index of a parallel corpus, for exact and for close matches."""

import collections
import contextlib
import functools
import itertools
import sqlite3
import tempfile
import threading
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import filelock
import regex

from dempt_jax.errors import DemptError
from dempt_jax.files import as_path, cache_folder
from dempt_jax.formats.common.pieces import Side
from dempt_jax.formats.common.stream import Stream
from dempt_jax.formats.corpus import open_pair
from dempt_jax.formats.input_file import InputFile, split_name
from dempt_jax.formats.outlines import Outline, align_outlines, selected, selected_sentences
from dempt_jax.reporting import log
from dempt_jax.text.documents import as_one_line
from dempt_jax.text.languages import LETTER, UNSPACED
from dempt_jax.translation.journal import key_of
from dempt_jax.translation.matching import (
    Entry,
    Exact,
    Query,
    best_match,
    choose,
    normalised,
    text_hash,
)
from dempt_jax.translation.records import Match

_VERSION = 2  # Of the index, which is only a cache.
#: Without spaces, each two neighbouring characters serve as a word.
_WORD = regex.compile(rf"({LETTER}+)|(?=([{UNSPACED}]{{2}}))")
#: How many entries of the rarest words are read, and how many units are then compared in full.
_ENTRIES, _COMPARED = 4000, 100
_LONGEST = 2000  # Characters. A longer sentence has only exact matches.

_SCHEMA = """
CREATE TABLE units (
    source TEXT, hash INTEGER, target TEXT, before INTEGER, after INTEGER,
    msgctxt TEXT, form INTEGER
);
CREATE VIRTUAL TABLE words USING fts5(text, content='', detail=none, columnsize=0, tokenize=ascii);
"""
_INDEXES = """
CREATE INDEX by_hash ON units (hash);
INSERT INTO words (words) VALUES ('optimize');
CREATE VIRTUAL TABLE temp.vocabulary USING fts5vocab(main, words, row);
CREATE TABLE counts (word TEXT PRIMARY KEY, units INTEGER) WITHOUT ROWID;
INSERT INTO counts SELECT term, doc FROM vocabulary;
"""
_ENTRIES_OF_SOURCE = """
SELECT target, before, after, msgctxt, form FROM units WHERE hash = ? AND source = ?
GROUP BY target, before, after, msgctxt, form ORDER BY max(rowid)
"""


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
        self._entries = functools.lru_cache(1 << 10)(self._read_entries)

    @classmethod
    def open(cls, files: Sequence[str], side: Side) -> "Memory":
        """Opens a source and a target, or one file with both. It is indexed if it is new."""
        if not 1 <= len(files) <= 2:
            raise DemptError("A memory is a source and a target, or one file with both.")
        # The flags for reading files describe the input, not the memory.
        side = Side("source", side.source_lang, side.target_lang, as_memory=True)
        for file, _ in map(split_name, files):
            if as_path(file).is_file() and Stream(file).is_blank():
                raise DemptError(f"The memory {file} is empty.")
        texts = open_pair(files[0], files[1] if len(files) > 1 else None, side)
        digest = key_of(index=_VERSION, files=[text.identity() for text in texts])
        with contextlib.ExitStack() as stack:
            folder = cache_folder("memories") or Path(
                stack.enter_context(tempfile.TemporaryDirectory())
            )
            _index_once(index := folder.absolute() / f"{digest}.sqlite", texts)
            memory = cls(index, digest)
        if not memory._database.execute("SELECT 1 FROM units LIMIT 1").fetchone():
            if texts[0].format.name != "review":
                raise DemptError(f"The memory {texts[0].name} has no translated sentences.")
            log.warning(f"The memory {texts[0].name} has no approved sentences yet.")
        return memory

    def exact(self, query: Query) -> Exact | None:
        """Returns the translation of this very sentence, as `matching.choose` picks it."""
        with self._lock:
            entries = self._entries(normalised(query.source))
        return choose(query, entries) if entries else None

    def closest(self, sentence: str) -> Match | None:
        """Returns the unit whose source is most like the sentence, if it is `CLOSE`."""
        with self._lock:
            return self._cached(sentence)

    def _read_entries(self, source: str) -> list[Entry]:
        rows = self._database.execute(_ENTRIES_OF_SOURCE, [text_hash(source), source])
        return [Entry(*row) for row in rows]

    def _closest(self, sentence: str) -> Match | None:
        sentence = normalised(sentence)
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


def _units(texts: Sequence[InputFile]) -> Iterator[tuple[str, Entry]]:
    """Yields each source that has a translation, with its entry."""
    selections = align_outlines(texts, [Outline.of(text.pieces(limited=False)) for text in texts])
    sources, targets = map(selected_sentences, texts, selections)
    annotations = selected(texts[0].annotations(), selections[0])
    hashed = ((normalised(source), text_hash(source)) for source in sources)
    ends, nothing = set(selections[0].ends.tolist()), text_hash("")
    before, neighbours = nothing, itertools.pairwise(itertools.chain(hashed, [("", nothing)]))
    rows = zip(neighbours, targets, annotations, strict=True)
    for number, (((source, source_hash), (_, after)), target, about) in enumerate(rows, start=1):
        if source and target:
            after = nothing if number in ends else after
            yield (
                source,
                Entry(as_one_line(target), before, after, about.msgctxt, about.plural_form),
            )
        before = nothing if number in ends else source_hash


def _index_once(index: Path, texts: Sequence[InputFile]) -> None:
    """Builds the index if it is missing, and removes what killed processes left unfinished.

    One process builds at a time, so any unfinished index is abandoned once the lock is held.
    """
    lock = filelock.FileLock(index.with_name("lock"), blocking=not index.exists())
    with contextlib.suppress(filelock.Timeout), lock:
        for abandoned in index.parent.glob("*.partial"):
            abandoned.unlink()
        if not index.exists():
            log.info(f"Indexing {texts[0].name}, once.")
            _build(index, _units(texts))


def _build(index: Path, units: Iterable[tuple[str, Entry]]) -> None:
    """Writes the index under another name first, so that only a whole one is ever found."""
    partial = index.with_suffix(".partial")
    try:
        with contextlib.closing(sqlite3.connect(partial)) as database:
            database.create_function("words_of", 1, lambda text: " ".join(_words(text[:_LONGEST])))
            database.executescript(f"PRAGMA journal_mode = OFF; {_SCHEMA}")
            rows = ((source, text_hash(source), *entry) for source, entry in units)
            database.executemany("INSERT INTO units VALUES (?, ?, ?, ?, ?, ?, ?)", rows)
            # A source that comes again is indexed once, with its latest translation.
            database.execute(
                "INSERT INTO words (rowid, text) SELECT rowid, words_of(source) FROM units "
                "WHERE rowid IN (SELECT max(rowid) FROM units GROUP BY hash)"
            )
            database.executescript(_INDEXES)
        partial.replace(index)
    except sqlite3.Error as error:
        raise DemptError(f"Cannot index the memory in {index.parent}: {error}.") from error
    finally:
        partial.unlink(missing_ok=True)


def _words(text: str) -> set[str]:
    return {word or pair for word, pair in _WORD.findall(text.lower().replace("_", " "))}
