"""How Trados, memoQ and Phrase mark a segment of XLIFF 1.2, in attributes of their own."""

import re
from typing import NamedTuple

from dempt_jax.formats.common.elements import SYSTEM_NAME, Element
from dempt_jax.formats.common.xml_source import content_of, with_attributes

_TRADOS_CONFIRMED = "Translated", "ApprovedTranslation", "ApprovedSignOff"
_MEMOQ_CONFIRMED = "ManuallyConfirmed", "Reviewer1Confirmed", "Reviewer2Confirmed", "Proofread"


class ToolState(NamedTuple):
    """What a tool says about one segment."""

    confirmed: bool
    locked: bool
    by_machine: bool


def tool_state(unit: Element, segment: Element) -> ToolState:
    """Reads the state of a segment, which is the unit's `<source>` or a `<mrk>` of it."""
    definition, marks = _trados_definition(unit, segment), unit.attributes
    trados = definition.attributes if definition else {}
    return ToolState(
        confirmed=trados.get("conf") in _TRADOS_CONFIRMED
        or marks.get("mq:status") in _MEMOQ_CONFIRMED
        or marks.get("m:confirmed", "0") != "0",
        locked="true" in (trados.get("locked"), marks.get("m:locked"))
        or marks.get("mq:locked") in ("locked", "true"),
        by_machine=trados.get("origin") in ("mt", "nmt")
        or marks.get("mq:status") == "MachineTranslated",
    )


def unit_attributes(unit: Element, approved: bool) -> dict[str, str]:
    """Returns the attributes that mark a newly translated unit, as far as the unit has them."""
    marks = {
        "approved": "yes" if approved else "no",
        "mq:status": "ManuallyConfirmed" if approved else "MachineTranslated",
        "m:confirmed": "1" if approved else "0",
    }
    return {name: value for name, value in marks.items() if name in unit.attributes}


def segment_changes(unit: Element, segment: Element, approved: bool) -> dict[int, str]:
    """Returns the change, by element id, that marks a newly translated segment for Trados."""
    if not (definition := _trados_definition(unit, segment)):
        return {}
    marks = {
        "conf": "Translated" if approved else "Draft",
        "origin": "interactive" if approved else "mt",
        "origin-system": SYSTEM_NAME,
    }
    marks |= {"percent": "0"} if "percent" in definition.attributes else {}
    opening = with_attributes(definition.opening, marks)
    return {id(definition): opening + content_of(definition) + definition.closing}


def _trados_definition(unit: Element, segment: Element) -> Element | None:
    # A `mid` spells a space as `_x0020_`.
    name = re.sub(
        r"_x([0-9A-Fa-f]{4})_", lambda m: chr(int(m[1], 16)), segment.attributes.get("mid", "")
    )
    return next((own for own in unit.all("sdl:seg") if own.attributes.get("id") == name), None)
