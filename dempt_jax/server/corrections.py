"""Reviewers' corrections as a translation memory, which has each one as soon as it is saved."""

from dempt_jax.server.store import Store
from dempt_jax.text.languages import Languages
from dempt_jax.translation.matching import (
    Entry,
    Exact,
    Matcher,
    Query,
    best_match,
    choose,
    normalised,
    text_hash,
)
from dempt_jax.translation.records import Match


class Corrections:
    """Matches all approvals and one `document`'s edits, ahead of any `other` memory."""

    def __init__(
        self,
        store: Store,
        languages: Languages,
        document: str | None = None,
        other: Matcher | None = None,
    ) -> None:
        self._store, self._languages, self._document = store, languages, document
        self._other, self._version = other, -1
        #: The corrections of each source, oldest first.
        self._entries: dict[str, list[Entry]] = {}

    def exact(self, query: Query) -> Exact | None:
        return self.correction(query) or (self._other.exact(query) if self._other else None)

    def correction(self, query: Query) -> Exact | None:
        """Returns the exact match among the corrections alone."""
        self._refresh()
        return choose(query, self._entries.get(normalised(query.source), ()))

    def closest(self, sentence: str) -> Match | None:
        self._refresh()
        latest = [(source, entries[-1].translation) for source, entries in self._entries.items()]
        correction = best_match(normalised(sentence), latest)
        matches = filter(None, (correction, self._other.closest(sentence) if self._other else None))
        return max(matches, key=lambda match: match.score, default=None)

    def _refresh(self) -> None:
        if (version := self._store.corrections_version) != self._version:
            entries: dict[str, list[Entry]] = {}
            for place, text in self._store.corrections(self._languages, self._document):
                before, after, about = (
                    text_hash(place.before),
                    text_hash(place.after),
                    place.annotation,
                )
                entry = Entry(text, before, after, about.msgctxt, about.plural_form)
                entries.setdefault(normalised(place.source), []).append(entry)
            self._entries, self._version = entries, version
