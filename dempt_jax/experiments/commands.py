"""Builds the `dempt` command lines that take a cell from its corpus to its results."""

import functools
import hashlib
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from dempt_jax.artifacts.folder import SavedModel
from dempt_jax.config.parsing import build, flatten
from dempt_jax.config.schema import Config, DecodeConfig, MeshConfig, Options
from dempt_jax.config.templates import PLAIN_V1
from dempt_jax.data.corpora import read_corpora
from dempt_jax.errors import DemptError
from dempt_jax.evaluation.consistency import LTCR_VERSION
from dempt_jax.experiments.backbones import changed_digest
from dempt_jax.experiments.grid import ENDPOINT, ENDPOINT_OPTIONS, PROMPTING, Cell, Keys
from dempt_jax.experiments.steps import Step, folder_for
from dempt_jax.files import as_path, explain_errors
from dempt_jax.systems.rules import resolve_for_training
from dempt_jax.training.config import load_config
from dempt_jax.training.workdir import recorded_digest, start_digest

_DEFAULTS = flatten(asdict(Config().resolved()))
#: Keys that do not change a run's result, and so are no part of its identity.
_INCIDENTAL = ("mesh.", "train.accumulation", "train.remat", "train.checkpoint_every", "decode.raw")
#: The `run.*` keys that only `decode` takes, and those of every command that runs a model.
_SEARCH = {*vars(DecodeConfig()), "glossary"}
_RUN = {*vars(Options()), "dtype", "shots", *(f"mesh.{axis}" for axis in vars(MeshConfig()))}
#: For each command that writes its result to a file: the flag for that file, and the file's name.
_PRODUCTS = {"decode": ("output", "translation.txt"), "contrastive": ("save_scores", "scores.txt")}


@dataclass(frozen=True)
class ModelSpec:
    """The flags that name a model to a command, and an identity that survives moving the model."""

    flags: list[str]
    identity: Any
    #: The cell's `run.*` keys, without that prefix.
    options: Keys


@dataclass(frozen=True)
class Commands:
    """Makes an experiment's steps, each with a folder in `workdir`. It does not run them."""

    #: The preset or config file of the systems that name none.
    base: str
    workdir: Path
    #: The digests of each corpus, which identify its runs. Computing them reads the whole corpus.
    _digests: dict[str, dict[str, str]] = field(default_factory=dict)

    def config(self, keys: Keys) -> Config:
        """Returns the training config for a cell's keys, after checking all of them."""
        options = _run_options(keys)
        if (
            unknown := options.keys()
            - _RUN
            - _SEARCH
            - {*(ENDPOINT_OPTIONS if ENDPOINT in keys else ())}
        ):
            known = ", ".join(sorted(_RUN | _SEARCH))
            raise DemptError(f"Unknown key run.{min(unknown)}. After run. comes one of: {known}.")
        for section in (Options, DecodeConfig):
            build(section, {name: options[name] for name in vars(section()) if name in options})
        base, overrides = keys.get("base", self.base), _training_keys(keys)
        if overrides.get("system") == PROMPTING:
            return load_config(base, overrides | {"system": "cmt_pt"})
        return resolve_for_training(load_config(base, overrides))

    def train(self, cell: Cell, keys: Keys) -> Step:
        """Returns the training step, whose folder depends on the config and the corpus's text."""
        config = self.config(keys)
        values = flatten(asdict(config))
        changed = {key: value for key, value in values.items() if value != _DEFAULTS.get(key)}
        identity = {key: value for key, value in changed.items() if not key.startswith(_INCIDENTAL)}
        if config.prompt.template == PLAIN_V1:  # Inherited from a model that predates the key.
            del identity["prompt.template"]
        if (data := repr(config.data)) not in self._digests:
            corpora = read_corpora(config.data)
            self._digests[data] = {k: v for c in corpora for k, v in c.digests().items()}
        identity |= self._digests[data]
        identity = {k: v for k, v in identity.items() if not k.endswith(".document_ids")}
        if weights := changed_digest(self.workdir, config.backbone.name):
            identity["backbone"] = weights
        runs, label = self.workdir / "runs", f"{cell.pair.name}-{config.system}"
        folder = folder_for(runs, label, identity)
        if config.train.init_from:  # A model that was trained again gets a run of its own.
            start = start_digest(SavedModel.read(as_path(config.train.init_from)))
            if recorded_digest(folder, "train.init_from") not in (None, start):
                folder = folder_for(runs, label, identity | {"start": start})
        flags = [f"--config.{key}={value}" for key, value in _training_keys(keys).items()]
        base = f"--config={keys.get('base', self.base)}"
        arguments = ["train", base, *flags, "--shared-config", f"--workdir={folder}"]
        return Step(folder, arguments, folder / "finished")

    def trained(self, cell: Cell, run: Step) -> ModelSpec:
        """Describes the model that the training step `run` saves."""
        return ModelSpec([f"--model={run.folder}"], run.folder.name, _run_options(cell.keys))

    def prompted(self, cell: Cell, examples: tuple[Path, Path] | None) -> ModelSpec:
        """Describes the cell's untrained backbone, prompted with shots from the `examples`."""
        config = self.config(cell.keys)
        search = {k: v for k, v in asdict(config.decode).items() if v is not None and k != "raw"}
        options = {"seed": cell.seed, "dtype": config.backbone.dtype, **search}
        flags = [f"--backbone={config.backbone.name}"]
        flags += [f"--template={config.prompt.template}"] * (config.prompt.template != "plain")
        identity = [*flags, *map(digest, examples or ())]
        identity += filter(None, [changed_digest(self.workdir, config.backbone.name)])
        flags += ["--examples", *map(str, examples)] if examples else []
        return ModelSpec(flags, identity, options | _run_options(cell.keys))

    def remote(self, cell: Cell, examples: tuple[Path, Path] | None) -> ModelSpec:
        """Describes the cell's endpoint, prompted with shots from the `examples`."""
        given = _run_options(cell.keys) | {"seed": cell.seed}
        options = {key: value for key, value in given.items() if key in ENDPOINT_OPTIONS}
        flags = ["--examples", *map(str, examples)] if examples else []
        return ModelSpec(flags, ["endpoint", *map(digest, examples or ())], options)

    def run_model(self, cell: Cell, model: ModelSpec, command: str, **flags: Any) -> Step:
        """Returns a step that runs `command` on the model, with the cell's pair and options."""
        options = {"source_lang": cell.pair.source_lang, "target_lang": cell.pair.target_lang}
        options |= {k: v for k, v in model.options.items() if command == "decode" or k in _RUN}
        label = f"{cell.pair.name}-{self.config(cell.keys).system if cell.trained else PROMPTING}"
        return self.step(command, label, options | flags, model)

    def step(self, command: str, label: str, flags: Keys, model: ModelSpec | None = None) -> Step:
        """Returns a step whose folder depends on the `flags` and the `model`.

        A `Path` among the `flags` is an input, and counts by its content. `None` makes a flag
        without a value.
        """
        given = {k: Path(v) if k == "glossary" else v for k, v in flags.items()}
        identity: list[Any] = [
            model and model.identity,
            {k: _fingerprint(v) for k, v in given.items()},
        ]
        if "ltcr" in str(flags.get("metrics")).lower():
            identity.append({"ltcr": LTCR_VERSION})
        folder = folder_for(self.workdir / command, label, identity)
        product = folder / "output"
        if command in _PRODUCTS:
            flag, name = _PRODUCTS[command]
            product = given[flag] = folder / name
            if command == "decode" and flags["input"].suffix == ".jsonl":
                product = given[flag] = product.with_suffix(".jsonl")
        arguments = [command, *(model.flags if model else ())]
        if command == "decode":  # Systems are compared on what they write themselves.
            given.setdefault("raw", True)
        for key, value in given.items():
            flag = f"--{key.replace('_', '-')}"
            if isinstance(value, list):
                arguments += [flag, *map(str, value)]
            else:
                arguments.append(flag if value is None else f"{flag}={value}")
        return Step(folder, arguments, product)


def _fingerprint(value: Any) -> Any:
    """Replaces each path in a flag's value by the digest of its content."""
    if isinstance(value, list):
        return [*map(_fingerprint, value)]
    return digest(value) if isinstance(value, Path) else value


@functools.cache
def _digest(path: Path, size: int, changed: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest(path: Path) -> str:
    """Returns a file's SHA-256, which is cached while its size and modification time stay."""
    with explain_errors("read", path, "Check the path."):
        status = path.stat()
    return _digest(path, status.st_size, status.st_mtime_ns)


def _run_options(keys: Keys) -> dict[str, Any]:
    return {k.removeprefix("run."): v for k, v in keys.items() if k.startswith("run.")}


def _training_keys(keys: Keys) -> dict[str, Any]:
    return {k: v for k, v in keys.items() if k != "base" and not k.startswith("run.")}
