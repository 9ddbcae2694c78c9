"""A language's plural forms by the names that Unicode's CLDR gives them."""

import functools
from collections.abc import Collection
from typing import NamedTuple

from dempt_jax.text.languages import bare_language

CATEGORIES = "zero", "one", "two", "few", "many", "other"
#: The numbers that may stand for a form, the best first. 1 does only if no larger number can.
_USUAL = *range(2, 200), 1, 0
_RARE = 1_000_000, 1.5


class Form(NamedTuple):
    """A plural form, and a number that takes it."""

    category: str
    sample: float
    #: Whether the model must see that number to know the form. It need not for one and many.
    needs_sample: bool

    @property
    def is_rare(self) -> bool:
        """Whether it is only for millions or for fractions."""
        return self.sample in _RARE

    def source_form(self, known: Collection[str], has_count: bool) -> str:
        """Picks which of the source's `known` forms is translated for this one.

        Russian's form for 1 is also that for 21, and so comes from the plural if that has a count.
        """
        is_plural = self.category == "one" and self.sample != 1 and has_count
        return self.category if self.category in known and not is_plural else "other"


@functools.cache
def plural_forms(lang: str, ordinal: bool = False) -> list[Form]:
    """Lists a language's forms in order. If they are not known, the list is empty."""
    import babel  # Slow to import.

    if not babel.localedata.exists(language := bare_language(lang)):
        return []
    locale = babel.Locale(language)
    rule = locale.ordinal_form if ordinal else locale.plural_form
    samples = {rule(number): number for number in reversed((*_USUAL, *_RARE))}
    usual = [number for number in samples.values() if number in _USUAL]
    is_plain = len(usual) == 1 or (len(usual) == 2 and 1 in usual)
    return [Form(name, samples[name], not is_plain) for name in CATEGORIES if name in samples]
