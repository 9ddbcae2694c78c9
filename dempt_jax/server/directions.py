"""The pairs of languages that a server translates, and how a request finds its own."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from dempt_jax.backends.interface import NO_STYLE, ModelBackend, Style
from dempt_jax.errors import DemptError
from dempt_jax.formats.common.pieces import Side
from dempt_jax.server.sharing import SharedBackend
from dempt_jax.text.detection import Guess
from dempt_jax.text.glossary import Glossary
from dempt_jax.text.languages import Languages, language_name, read_alike, serves, standard_code
from dempt_jax.translation.matching import Matcher


@dataclass(frozen=True)
class Direction:
    """One direction of translation, with all that translates it."""

    shared: SharedBackend
    languages: Languages
    glossary: Glossary | None = None
    memory: Matcher | None = None
    style: Style = NO_STYLE

    @property
    def backend(self) -> ModelBackend:
        return self.shared.backend

    @property
    def side(self) -> Side:
        return upload_side(*self.languages)

    @property
    def reads_context(self) -> bool:
        return self.backend.abilities.context != "none"


def upload_side(source: str | None, target: str | None) -> Side:
    return Side("source", source, target, translating=True, guess_column=False)


@dataclass(frozen=True)
class Directions:
    """The pairs that a server lists. One on the default translator also takes any other."""

    listed: Sequence[Direction]
    #: Makes the direction of a pair that is not listed.
    any_pair: Callable[[Languages], Direction] | None = None
    #: Of an uploaded file, unless its request names one.
    encoding: str | None = None

    @property
    def backend(self) -> ModelBackend:
        return self.listed[0].backend

    @property
    def sources(self) -> list[str]:
        return list(dict.fromkeys(direction.languages[0] for direction in self.listed))

    def target_for(self, target: str | None) -> str | None:
        """Returns the target language that is meant, which need not be named if there is one."""
        targets = {direction.languages[1] for direction in self.listed}
        return target or (targets.pop() if len(targets) == 1 else None)

    def has(self, source: str, target: str) -> bool:
        return bool(self.any_pair or self._matching(source, target))

    def find(self, source: str | None, target: str | None) -> Direction:
        """Returns the pair for these codes. One may be left out if that leaves no doubt."""
        found = self._matching(source, target)
        if self.any_pair and source and target:
            if not found:
                return self.any_pair((standard_code(source), standard_code(target)))
            # The model is told a region such as Brazil's, and the pair's memory still serves.
            languages = found[0].languages[0], standard_code(target)
            return replace(found[0], languages=languages)
        if len(found) == 1:
            return found[0]
        if self.any_pair:
            raise DemptError("Name the target language.")
        known = ", ".join(" to ".join(direction.languages) for direction in self.listed)
        if found:
            raise DemptError(f"Name both languages. This server has {known}.")
        sides = [f"{word} {code}" for word, code in (("from", source), ("to", target)) if code]
        wanted = f"Translation {' '.join(sides)}"
        raise DemptError(f"{wanted} is not supported. This server translates {known}.")

    def find_detected(self, guess: Guess, target: str | None) -> Direction:
        """Returns the pair for a text whose language was detected."""
        if self.any_pair or self._matching(guess.language, target):
            return self.find(guess.language, target)
        candidates = self._matching(None, target)
        is_done = any(read_alike(guess.language, other.languages[1]) for other in candidates)
        if candidates and (is_done or not guess.is_sure):
            return candidates[0]
        try:
            return self.find(guess.language, target)
        except DemptError as error:
            raise DemptError(f"The text is in {language_name(guess.language)}. {error}") from None

    def of_document(self, languages: Languages) -> Direction | None:
        """Returns a stored document's pair, unless it was stored by another model's server."""
        listed = next((other for other in self.listed if other.languages == languages), None)
        return listed or (self.any_pair(languages) if self.any_pair else None)

    def _matching(self, source: str | None, target: str | None) -> list[Direction]:
        found = [
            direction
            for direction in self.listed
            if (not source or read_alike(direction.languages[0], source))
            and (not target or serves(direction.languages[1], target))
        ]
        for index, code in enumerate((source, target)):
            found = [p for p in found if p.languages[index].lower() == str(code).lower()] or found
        return found
