"""What a part's entry is given, and how it reports that it is wrong or cannot run."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

#: A part's results, which can be written as JSON.
Figures = dict[str, Any]


@dataclass(frozen=True)
class Job:
    """The inputs of one part."""

    #: An empty folder of its own. Those of the other parts are beside it, under their names.
    folder: Path
    tiny: bool


class Skipped(Exception):
    """The part does not apply to this machine."""


class Failed(Exception):
    """The part has a wrong result. The `figures` are kept with the message."""

    def __init__(self, message: str, figures: Figures | None = None) -> None:
        super().__init__(message)
        self.figures = figures or {}


def require_within(errors: Mapping[str, float], tolerance: float) -> Figures:
    """Returns the errors as figures, or raises `Failed` if one is too great or is NaN."""
    figures = {"errors": dict(errors), "tolerance": tolerance}
    wrong = [f"{name} by {error:.2g}" for name, error in errors.items() if not error <= tolerance]
    if wrong:
        raise Failed(f"Off by more than {tolerance:g}: {'; '.join(wrong)}.", figures)
    return figures
