"""The one rule by which a memory, and a store's corrections, choose among exact matches."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from rapidfuzz import fuzz, process

from dempt_jax.text.annotations import LINE_BREAK, NO_ANNOTATION, Annotation, without_line_breaks
from dempt_jax.text.documents import clean
from dempt_jax.translation.records import Match

#: The least likeness of a close match, from 0 to 1.
CLOSE = 0.6


class Query(NamedTuple):
    """A sentence to look up, and the sentences before and after it."""

    source: str
    before: str = ""
    after: str = ""
    annotation: Annotation = NO_ANNOTATION


class Entry(NamedTuple):
    """An earlier translation of a sentence, and the `text_hash` of its neighbours there."""

    translation: str
    before: int
    after: int
    msgctxt: str = ""
    plural_form: int | None = None


class Exact(NamedTuple):
    """The chosen translation of the very sentence."""

    translation: str
    #: Whether it was made after the same sentence.
    same_context: bool
    #: Whether there are other translations, and nothing but its age speaks for this one.
    ambiguous: bool


class Matcher(Protocol):
    """What translation asks of a memory."""

    def exact(self, query: Query) -> Exact | None: ...

    def closest(self, sentence: str) -> Match | None: ...


def choose(query: Query, entries: Sequence[Entry]) -> Exact | None:
    """Picks among the entries that have the query's source, which are listed oldest first.

    One with another `msgctxt` or for another plural form is no match. Of the rest, those with the
    same `msgctxt` come first; then one with both neighbours, the one before, or the one after;
    and then the latest.
    """
    wanted, before, after = query.annotation, text_hash(query.before), text_hash(query.after)
    usable = [e for e in entries if not contradicts(wanted, Annotation(e.msgctxt, e.plural_form))]
    rivals = [entry for entry in usable if entry.msgctxt == wanted.msgctxt] or usable
    if not rivals:
        return None
    best = max(reversed(rivals), key=lambda entry: (entry.before == before, entry.after == after))
    has_reason = (
        best.before == before or best.after == after or "" != best.msgctxt == wanted.msgctxt
    )
    text = best.translation if LINE_BREAK in query.source else _one_line(best.translation)
    is_contested = any(entry.translation != best.translation for entry in rivals)
    return Exact(
        text, same_context=best.before == before, ambiguous=is_contested and not has_reason
    )


def contradicts(first: Annotation, second: Annotation) -> bool:
    """Whether two sentences with the same text are known to need different translations."""
    contexts = {first.msgctxt, second.msgctxt} - {""}
    return len(contexts) > 1 or len({first.plural_form, second.plural_form} - {None}) > 1


def best_match(sentence: str, units: Sequence[tuple[str, str]]) -> Match | None:
    """Returns the first of the pairs whose source is most like the sentence, if it is `CLOSE`."""
    sources = [source for source, _ in units]
    best = process.extractOne(sentence, sources, scorer=fuzz.ratio, score_cutoff=100 * CLOSE)
    return Match(best[0], _one_line(units[best[2]][1]), round(best[1] / 100, 3)) if best else None


def normalised(text: str) -> str:
    """Returns the form in which sources are compared: spacing and line breaks do not count."""
    return " ".join(without_line_breaks(clean(text)).split())


def text_hash(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(normalised(text).encode(), digest_size=7).digest())


def _one_line(translation: str) -> str:
    return " ".join(part.strip() for part in translation.split(LINE_BREAK))
