"""Finds a model folder and reads its settings, `model.json`, without loading JAX."""

import functools
import json
import os
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from dempt_jax.config.parsing import build, flatten
from dempt_jax.config.schema import BackboneIdentity, DecodeConfig, Positive, SystemConfig
from dempt_jax.config.templates import PLAIN_V1
from dempt_jax.errors import DemptError, first_line
from dempt_jax.files import as_path, explain_errors, in_bucket
from dempt_jax.text.framing import Framing
from dempt_jax.text.languages import Languages, bare_language

FORMAT_VERSION = 1

_REPO = re.compile(r"(\w[\w.-]*/[\w.-]+)(?:@([\w./-]+))?")
_FILES = ["model.json", "model.safetensors", "tokenizer*.json", "*.model", "*.spm", "vocab.json"]


@dataclass(frozen=True)
class TextSettings:
    """The most tokens in a sentence, and the cues around it."""

    max_tokens: Positive
    framing: Framing


@dataclass(frozen=True)
class PairSettings:
    """The settings that differ between the language pairs of a model."""

    source_lang: str
    target_lang: str
    framing: Framing
    length_ratio: float | None


@dataclass(frozen=True)
class Settings(SystemConfig):
    """The contents of `model.json`. The top-level languages are those of its first pair."""

    backbone: BackboneIdentity
    source_lang: str
    target_lang: str
    text: TextSettings
    decode: DecodeConfig
    other_pairs: tuple[PairSettings, ...] = ()

    @property
    def languages(self) -> Languages:
        return self.source_lang, self.target_lang

    @property
    def pairs(self) -> tuple[PairSettings, ...]:
        own = PairSettings(
            self.source_lang, self.target_lang, self.text.framing, self.decode.length_ratio
        )
        return own, *self.other_pairs

    def for_languages(self, source: str | None, target: str | None) -> "Settings":
        """Narrows the settings to the one pair that has these languages."""
        pairs = list(self.pairs)
        for side, code in (("source_lang", source), ("target_lang", target)):
            if code is None:
                continue
            exact = [p for p in pairs if getattr(p, side) == code]
            related = [p for p in pairs if bare_language(getattr(p, side)) == bare_language(code)]
            pairs = exact or related
        if len(pairs) != 1:
            known = ", ".join(f"{p.source_lang} to {p.target_lang}" for p in self.pairs)
            cure = "Choose with {}." if pairs else "{} must name such a pair."
            flags = "--source-lang and --target-lang"
            raise DemptError(f"The model translates {known}. {cure.format(flags)}")
        (pair,) = pairs
        return replace(
            self,
            source_lang=pair.source_lang,
            target_lang=pair.target_lang,
            text=replace(self.text, framing=pair.framing),
            decode=replace(self.decode, length_ratio=pair.length_ratio),
            other_pairs=(),
        )


def locate_model(name: str | os.PathLike[str]) -> Path:
    """Finds a model folder. `OWNER/NAME[@REVISION]` is a Hub repo, unless it is a local path."""
    path, repo = as_path(name), _REPO.fullmatch(os.fspath(name))
    if repo and not in_bucket(name) and not path.exists():
        return find_model(_download(repo[1], repo[2]))
    return find_model(path)


@functools.cache
def _download(repo: str, revision: str | None) -> Path:
    import huggingface_hub

    try:
        folder = huggingface_hub.snapshot_download(repo, revision=revision, allow_patterns=_FILES)
    except Exception as error:  # The HTTP client's own errors differ between releases.
        raise DemptError(
            f"There is no folder {repo} with a model.json, and the Hugging Face Hub gave no such "
            f"model ({first_line(error)}). Check the name; for a private one, run `hf auth login`."
        ) from error
    return Path(folder)


def find_model(path: Path) -> Path:
    """Returns `path` if it is a model folder, or the model folder within a work folder."""
    with explain_errors("read", path):
        folder = next((p for p in (path, path / "model") if (p / "model.json").exists()), None)
    if folder is None:
        raise DemptError(
            f"{path} holds no model.json. Give a model folder, or the work folder of a training "
            "run that has saved one."
        )
    return folder


def model_files(folder: Path) -> list[Path]:
    """Lists the files that a model or a backbone is loaded from. An id on the Hub has none."""
    patterns = [*_FILES, "config.json", "*.safetensors", "pytorch_model*.bin"]
    return [path for pattern in patterns for path in folder.glob(pattern)]


def read_settings(folder: Path) -> Settings:
    """Reads and checks the `model.json` of a model folder."""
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
        return build(Settings, {"prompt.template": PLAIN_V1} | flatten(description))
    except (OSError, TypeError, ValueError, DemptError) as error:
        raise DemptError(f"Cannot use {path}: {error}") from error
