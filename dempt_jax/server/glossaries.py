"""The glossaries in a store: those of DeepL's clients, and the one that the review page adds to."""

import datetime
import functools
import json
import uuid
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from dempt_jax.errors import DemptError
from dempt_jax.server.directions import Direction
from dempt_jax.server.errors import Refusal
from dempt_jax.server.store import Store
from dempt_jax.text.glossary import Glossary
from dempt_jax.text.languages import Languages, bare_language

#: The id of the glossary that holds for all documents under review.
REVIEW = "review"
_MOST_GLOSSARIES = 1000

#: The terms with their translations for each pair of languages, which have no region.
Dictionaries = Mapping[Languages, Mapping[str, str]]


class StoredGlossary(NamedTuple):
    id: str
    name: str
    created: str
    dictionaries: Dictionaries


def pair_of(source: str, target: str) -> Languages:
    return bare_language(source), bare_language(target)


class Glossaries:
    """Reads and changes a store's glossaries."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def all(self, only: str | None = None) -> list[StoredGlossary]:
        rows = "SELECT id, name, created FROM glossaries WHERE :id IS NULL OR id = :id"
        terms = "SELECT source_lang, target_lang, terms FROM dictionaries WHERE glossary = ?"
        with self._store.transaction() as database:

            def dictionaries(glossary: str) -> Dictionaries:
                return {
                    (a, b): json.loads(own) for a, b, own in database.execute(terms, [glossary])
                }

            found = database.execute(rows, {"id": only}).fetchall()
            return [StoredGlossary(key, name, time, dictionaries(key)) for key, name, time in found]

    def get(self, glossary: str) -> StoredGlossary:
        if not (found := self.all(glossary)):
            raise Refusal(404, "There is no such glossary.")
        return found[0]

    def create(self, name: str, dictionaries: Dictionaries, glossary: str = "") -> StoredGlossary:
        created = datetime.datetime.now(datetime.UTC).isoformat(timespec="milliseconds")
        values = glossary or str(uuid.uuid4()), name, created
        with self._store.transaction() as database:
            (count,) = database.execute("SELECT count(*) FROM glossaries").fetchone()
            if count >= _MOST_GLOSSARIES and not glossary:
                raise DemptError(f"The store has {count:,} glossaries, the limit. Delete one.")
            database.execute("INSERT INTO glossaries VALUES (?, ?, ?)", values)
            return self.change(values[0], dictionaries)

    def change(self, glossary: str, dictionaries: Dictionaries, name: str = "") -> StoredGlossary:
        """Replaces some of a glossary's dictionaries. An empty one is deleted."""
        with self._store.transaction() as database:
            name = name or self.get(glossary).name
            database.execute("UPDATE glossaries SET name = ? WHERE id = ?", [name, glossary])
            for pair, terms in dictionaries.items():
                _built(written := json.dumps(terms), pair)  # Refuses bad terms.
                values = self.get(glossary).id, *pair, written
                database.execute("REPLACE INTO dictionaries VALUES (?, ?, ?, ?)", values)
            database.execute("DELETE FROM dictionaries WHERE terms = '{}'")
            return self.get(glossary)

    def delete(self, glossary: str) -> None:
        with self._store.transaction() as database:
            database.execute("DELETE FROM glossaries WHERE id = ?", [self.get(glossary).id])

    def set_review_term(self, languages: Languages, term: str, translation: str) -> None:
        """Adds a term to the review page's glossary. Without a translation, the term goes."""
        with self._store.transaction():
            (stored,) = self.all(REVIEW) or [self.create("The review page", {}, REVIEW)]
            terms = {**stored.dictionaries.get(pair := pair_of(*languages), {}), term: translation}
            self.change(REVIEW, {pair: {key: text for key, text in terms.items() if text}})

    def applied(self, glossary: str, direction: Direction) -> Direction | None:
        """Returns the direction with a glossary's terms for it, if there are any."""
        query = (
            "SELECT terms FROM dictionaries WHERE (glossary, source_lang, target_lang) = (?,?,?)"
        )
        pair = pair_of(*direction.languages)
        with self._store.transaction() as database:
            found = database.execute(query, (glossary, *pair)).fetchone()
        return found and replace(direction, glossary=_joined(direction.glossary, found[0], pair))


def _built(terms: str, pair: Languages) -> Glossary:
    return Glossary.of(json.loads(terms), pair[1], pair[0])


@functools.lru_cache(16)
def _joined(base: Glossary | None, terms: str, pair: Languages) -> Glossary:
    return base.updated(_built(terms, pair)) if base else _built(terms, pair)
