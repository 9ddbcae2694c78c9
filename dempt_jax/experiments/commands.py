"""The commands that take a cell from its corpus to its results."""

import functools
import hashlib
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

from dempt_jax.config.parsing import build, flatten
from dempt_jax.config.schema import Config, DecodeConfig, Options
from dempt_jax.data.corpora import read_corpora
from dempt_jax.errors import DemptError
from dempt_jax.experiments.grid import PROMPTING, Cell, Keys
from dempt_jax.experiments.steps import Step, folder_for
from dempt_jax.files import explain_errors
from dempt_jax.systems.rules import resolve_for_training
from dempt_jax.training.config import load_config

_DEFAULTS = flatten(asdict(Config().resolved()))
#: A run with other values of these keys has the same result.
_INCIDENTAL = ("mesh.", "train.accumulation", "train.remat", "train.checkpoint_every")
_SEARCH = {f.name for f in fields(DecodeConfig)} | {"glossary"}
_RUN = {f.name for f in fields(Options)} | {
    "dtype",
    "shots",
    "mesh.data",
    "mesh.fsdp",
    "mesh.tensor",
}
#: The commands that write their result to a file: its flag, and its name.
_PRODUCTS = {"decode": ("output", "translation.txt"), "contrastive": ("save_scores", "scores.txt")}


@dataclass(frozen=True)
class Subject:
    """A model as a command's flags name it, and what identifies it wherever it lies."""

    flags: list[str]
    identity: Any
    #: The cell's `run.*` keys, without that prefix.
    options: Keys


@dataclass(frozen=True)
class Commands:
    base: str
    workdir: Path
    #: The digests of each corpus, which name its runs. Finding them reads the whole corpus.
    _digests: dict[str, dict[str, str]] = field(default_factory=dict)

    def config(self, keys: Keys) -> Config:
        """Refuses keys that are wrong."""
        options = _options(keys)
        if unknown := options.keys() - _RUN - _SEARCH:
            known = ", ".join(sorted(_RUN | _SEARCH))
            raise DemptError(f"Unknown key run.{min(unknown)}. After run. comes one of: {known}.")
        for section in (Options, DecodeConfig):
            build(section, {f.name: options[f.name] for f in fields(section) if f.name in options})
        base, own = keys.get("base", self.base), _training_keys(keys)
        if own.get("system") == PROMPTING:
            return load_config(base, own | {"system": "cmt_pt"})
        return resolve_for_training(load_config(base, own))

    def train(self, cell: Cell, keys: Keys) -> Step:
        config = self.config(keys)
        values = flatten(asdict(config))
        identity = {
            key: value
            for key, value in values.items()
            if value != _DEFAULTS.get(key) and not key.startswith(_INCIDENTAL)
        }
        if (data := repr(config.data)) not in self._digests:
            self._digests[data] = {
                k: v for c in read_corpora(config.data) for k, v in c.digests().items()
            }
        identity |= self._digests[data]
        identity = {k: v for k, v in identity.items() if not k.endswith(".document_ids")}
        folder = folder_for(self.workdir / "runs", f"{cell.pair.name}-{config.system}", identity)
        flags = [f"--config.{key}={value}" for key, value in _training_keys(keys).items()]
        arguments = [
            "train",
            f"--config={keys.get('base', self.base)}",
            *flags,
            f"--workdir={folder}",
        ]
        return Step(folder, arguments, folder / "finished")

    def trained(self, cell: Cell, run: Step) -> Subject:
        return Subject([f"--model={run.folder}"], run.folder.name, _options(cell.keys))

    def prompted(self, cell: Cell, examples: tuple[Path, Path] | None) -> Subject:
        config = self.config(cell.keys)
        search = {k: v for k, v in asdict(config.decode).items() if v is not None}
        options = {"seed": cell.seed, "dtype": config.backbone.dtype, **search}
        flags = [f"--backbone={config.backbone.name}"]
        identity = [*flags, *map(digest, examples or ())]
        flags += ["--examples", *map(str, examples)] if examples else []
        return Subject(flags, identity, options | _options(cell.keys))

    def use(self, cell: Cell, subject: Subject, command: str, **flags: Any) -> Step:
        options = {"source_lang": cell.pair.source_lang, "target_lang": cell.pair.target_lang}
        options |= {k: v for k, v in subject.options.items() if command == "decode" or k in _RUN}
        label = f"{cell.pair.name}-{self.config(cell.keys).system if cell.trained else PROMPTING}"
        return self.step(command, label, options | flags, subject)

    def step(self, command: str, label: str, flags: Keys, subject: Subject | None = None) -> Step:
        """A `Path` among the `flags` is an input, and `None` makes a switch."""
        given = {k: Path(v) if k == "glossary" else v for k, v in flags.items()}
        identity = [subject and subject.identity, {k: _content(v) for k, v in given.items()}]
        folder = folder_for(self.workdir / command, label, identity)
        product = folder / "output"
        if command in _PRODUCTS:
            flag, name = _PRODUCTS[command]
            product = given[flag] = folder / name
        arguments = [command, *(subject.flags if subject else ())]
        for key, value in given.items():
            flag = f"--{key.replace('_', '-')}"
            if isinstance(value, list):
                arguments += [flag, *map(str, value)]
            else:
                arguments.append(flag if value is None else f"{flag}={value}")
        return Step(folder, arguments, product)


def _content(value: Any) -> Any:
    if isinstance(value, list):
        return [*map(_content, value)]
    return digest(value) if isinstance(value, Path) else value


@functools.cache
def _digest(path: Path, size: int, changed: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest(path: Path) -> str:
    with explain_errors("read", path, "Check the path."):
        status = path.stat()
    return _digest(path, status.st_size, status.st_mtime_ns)


def _options(keys: Keys) -> dict[str, Any]:
    return {k.removeprefix("run."): v for k, v in keys.items() if k.startswith("run.")}


def _training_keys(keys: Keys) -> dict[str, Any]:
    return {k: v for k, v in keys.items() if k != "base" and not k.startswith("run.")}
