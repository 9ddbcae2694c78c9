"""What a job asks for besides its text."""

from dataclasses import dataclass

from dempt_jax.backends.interface import NO_STYLE, Style
from dempt_jax.text.glossary import Glossary
from dempt_jax.text.languages import Languages
from dempt_jax.translation.matching import Matcher


@dataclass(frozen=True)
class Brief:
    """The languages, and all that a translator is given to work with."""

    languages: Languages
    glossary: Glossary | None = None
    memory: Matcher | None = None
    style: Style = NO_STYLE
    #: How many candidates each record gets, from a back end whose own search gives only one.
    alternatives: int | None = None
