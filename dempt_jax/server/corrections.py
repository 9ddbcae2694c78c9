"""Reviewers' corrections as a translation memory, which has each one as soon as it is saved."""

from dempt_jax.server.store import Store
from dempt_jax.text.documents import clean
from dempt_jax.text.languages import Languages
from dempt_jax.translation.memory import Matcher, best_match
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
        #: The latest translation by source and the source before it, and by source alone.
        self._after: dict[tuple[str, str], str] = {}
        self._latest: dict[str, str] = {}

    def exact(self, sentence: str, before: str = "", after: str = "") -> str | None:
        self._refresh()
        source = clean(sentence)
        own = self._after.get((source, clean(before))) or self._latest.get(source)
        return own or (self._other.exact(sentence, before, after) if self._other else None)

    def is_from_elsewhere(self, sentence: str, before: str) -> bool:
        """Whether a sentence has a correction, but none that was made after the same sentence."""
        source = clean(sentence)
        return source in self._latest and (source, clean(before)) not in self._after

    def closest(self, sentence: str) -> Match | None:
        self._refresh()
        own = best_match(clean(sentence), list(self._latest.items()))
        matches = filter(None, (own, self._other.closest(sentence) if self._other else None))
        return max(matches, key=lambda match: match.score, default=None)

    def _refresh(self) -> None:
        if (version := self._store.corrections_version) != self._version:
            found = self._store.corrections(self._languages, self._document)
            self._after = {(clean(source), clean(before)): text for source, before, text in found}
            self._latest = {clean(source): text for source, _, text in found}
            self._version = version
