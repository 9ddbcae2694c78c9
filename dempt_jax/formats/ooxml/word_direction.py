"""Turns a Word paragraph's direction of writing, where the two languages differ in it."""

import re
from typing import NamedTuple, Self

from dempt_jax.formats.common.elements import Element
from dempt_jax.formats.common.xml_source import source_of
from dempt_jax.text.languages import is_right_to_left

#: Word wants properties in a fixed order. These come after `bidi`, and after `rtl`.
_AFTER_BIDI = re.compile(
    r"<w:(?:adjustRightInd|snapToGrid|spacing|ind|contextualSpacing|mirrorIndents|suppressOverlap"
    r"|jc|textDirection|textAlignment|textboxTightWrap|outlineLvl|divId|cnfStyle|rPr|sectPr"
    r"|pPrChange)\b|</w:pPr>"
)
_AFTER_RTL = re.compile(r"<w:(?:cs|em|lang|eastAsianLayout|specVanish|oMath|rPrChange)\b|</w:rPr>")


class Direction(NamedTuple):
    """Whether the direction changes, and whether it is then from right to left."""

    changes: bool
    is_rtl: bool

    @classmethod
    def between(cls, source_lang: str | None, target_lang: str | None) -> Self:
        before, after = (is_right_to_left(code or "en") for code in (source_lang, target_lang))
        return cls(before != after, after)

    def of_paragraph(self, properties: Element | None) -> str:
        """Returns a paragraph's `<w:pPr>`."""
        return self._turned(source_of(properties) if properties else "", "pPr", "bidi", _AFTER_BIDI)

    def of_run(self, properties: str) -> str:
        """Returns a run's `<w:rPr>`. Such scripts have their own bold, italics and size."""
        for name in ("b", "i", "sz") if self.changes and self.is_rtl else ():
            if f"<w:{name}Cs" not in properties:
                both = rf"\g<0><w:{name}Cs\1/>"
                properties = re.sub(rf"<w:{name}((?:\s[^<>]*)?)/>", both, properties)
        return self._turned(properties, "rPr", "rtl", _AFTER_RTL)

    def _turned(self, properties: str, element: str, name: str, later: re.Pattern[str]) -> str:
        if not self.changes:
            return properties
        properties = re.sub(rf"<w:{name}(?:\s[^<>]*)?/>", "", properties, count=1)
        if not self.is_rtl:
            return properties
        if not later.search(properties):
            properties = f"<w:{element}></w:{element}>"
        return later.sub(rf"<w:{name}/>\g<0>", properties, count=1)
