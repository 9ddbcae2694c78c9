"""The settings that travel with a model: the contents of `model.json`."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from dempt_jax.config.parsing import build
from dempt_jax.config.schema import DecodeConfig, Positive, SystemConfig
from dempt_jax.corpus.framing import Framing
from dempt_jax.corpus.languages import bare_language
from dempt_jax.errors import DemptError
from dempt_jax.files import attempt

FORMAT_VERSION = 1


@dataclass(frozen=True)
class BackboneIdentity:
    """All are `None` for a model that was trained from scratch."""

    name: str | None
    revision: str | None
    fingerprint: str | None


@dataclass(frozen=True)
class TextSettings:
    max_tokens: Positive
    framing: Framing


@dataclass(frozen=True)
class Pair:
    """What differs between the language pairs of a model."""

    source_lang: str
    target_lang: str
    framing: Framing
    length_ratio: float | None


@dataclass(frozen=True)
class Settings(SystemConfig):
    backbone: BackboneIdentity
    source_lang: str
    target_lang: str
    text: TextSettings
    decode: DecodeConfig
    other_pairs: tuple[Pair, ...] = ()

    @property
    def pairs(self) -> tuple[Pair, ...]:
        own = Pair(self.source_lang, self.target_lang, self.text.framing, self.decode.length_ratio)
        return own, *self.other_pairs

    def for_languages(self, source: str | None, target: str | None) -> "Settings":
        """For the one pair that has these languages."""
        pairs = list(self.pairs)
        for side, code in (("source_lang", source), ("target_lang", target)):
            if code is None:
                continue
            exact = [p for p in pairs if getattr(p, side) == code]
            pairs = exact or [
                p for p in pairs if bare_language(getattr(p, side)) == bare_language(code)
            ]
        if len(pairs) != 1:
            known = ", ".join(f"{p.source_lang} to {p.target_lang}" for p in self.pairs)
            raise DemptError(
                f"The model translates {known}. "
                + (
                    "Choose with --source-lang and --target-lang."
                    if pairs
                    else "--source-lang and --target-lang must name such a pair."
                )
            )
        return self.for_pair(pairs[0])

    def for_pair(self, pair: Pair) -> "Settings":
        return replace(
            self,
            source_lang=pair.source_lang,
            target_lang=pair.target_lang,
            text=replace(self.text, framing=pair.framing),
            decode=replace(self.decode, length_ratio=pair.length_ratio),
            other_pairs=(),
        )


def find_model(path: Path) -> Path:
    """`path` is a model folder, or a work folder that holds one."""
    with attempt("read", path):
        folder = next((p for p in (path, path / "model") if (p / "model.json").exists()), None)
    if folder is None:
        raise DemptError(
            f"{path} holds no model.json. Give a model folder, or the work folder of a training "
            "run that has saved one."
        )
    return folder


def read_settings(folder: Path) -> Settings:
    path = folder / "model.json"
    try:
        description: dict[str, Any] = dict(json.loads(path.read_bytes()))
        version = description.pop("format_version", None)
        if version != FORMAT_VERSION:
            raise DemptError(
                f"Its format_version is {version}, and this release reads {FORMAT_VERSION}. "
                "Upgrade dempt_jax."
            )
        description.pop("training", None)
        if "system" not in description:
            raise DemptError("The key system is missing.")
        return build(Settings, description)
    except (OSError, TypeError, ValueError, DemptError) as error:
        raise DemptError(f"Cannot use {path}: {error}") from error
