"""Reads the terms of a TBX termbase."""

import collections
import re
from collections.abc import Iterator

from dempt_jax.errors import DemptError
from dempt_jax.formats.common.elements import Element, parse
from dempt_jax.formats.common.pieces import Side
from dempt_jax.formats.common.stream import Stream
from dempt_jax.reporting import log
from dempt_jax.text.languages import closest_code

ROOTS = "martif", "tbx"


def read_terms(stream: Stream, side: Side) -> Iterator[tuple[str, str, str]]:
    """Yields each source term, its concept's preferred target term, and its place.

    A term that several concepts translate differently is left out, with a warning.
    """
    found = collections.defaultdict[str, dict[str, int]](dict)
    for concept in parse(stream, "termentry", "conceptentry"):
        sections = (*concept.all("langset"), *concept.all("langsec"))
        by_language = {own.attributes.get("xml:lang", ""): own for own in sections}
        source, target = (
            closest_code(c or "", by_language) for c in (side.source_lang, side.target_lang)
        )
        if source is None or target is None:
            continue
        allowed = [term for term in by_language[target].all("term") if _standing(term) < 2]
        for term in filter(Element.sentence, by_language[source].all("term") if allowed else ()):
            found[term.sentence()][min(allowed, key=_standing).sentence()] = term.line
    if not found:
        raise DemptError(
            f"{stream.name} has no term in both {side.source_lang} and {side.target_lang}."
        )
    if unclear := [term for term, translations in found.items() if len(translations) > 1]:
        log.warning(
            f"{stream.name}: {len(unclear)} term(s), such as {unclear[0]!r}, have several "
            "translations, and are left out."
        )
    for text, translations in found.items():
        for translation, line in translations.items() if len(translations) == 1 else ():
            yield text, translation, f"{stream.name}, line {line}"


def _standing(term: Element) -> int:
    """Returns 0 for a preferred term, 2 for one that must not be used, and else 1."""
    siblings = term.parent.children if term.parent else []
    kinds = (e for e in siblings if isinstance(e, Element) and e.name in ("termnote", "descrip"))
    notes = " ".join(e.text() for e in kinds if len(e.text().split()) <= 2).lower()
    if not term.sentence() or re.search(
        r"deprecated|superseded|obsolete|forbidden|not ?recommended", notes
    ):
        return 2
    return 0 if "preferred" in notes else 1
