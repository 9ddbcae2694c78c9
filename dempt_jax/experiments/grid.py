"""Reads and checks an experiment file, and lists its cells."""

import difflib
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from dempt_jax.backends.endpoint import settings as endpoint_settings
from dempt_jax.config.loading import run_file
from dempt_jax.config.parsing import flatten
from dempt_jax.config.presets import PRESETS
from dempt_jax.data.preparation import SPLITS
from dempt_jax.errors import DemptError
from dempt_jax.files import as_path
from dempt_jax.formats.input_file import split_name

Keys = Mapping[str, Any]
#: The value of `system` that prompts the untrained backbone.
PROMPTING = "prompting"
#: The key that makes a system of an OpenAI-compatible server.
ENDPOINT = "run.endpoint"
#: The `run.*` keys that it takes. Others that all systems share do not reach it.
ENDPOINT_OPTIONS = (
    *("endpoint", "endpoint_model", "formality", "instructions", "shots", "glossary"),
    *endpoint_settings.OPTIONS,
)


@dataclass(frozen=True)
class PairCorpus:
    """A language pair and its corpus."""

    name: str
    source_lang: str
    target_lang: str
    #: For `train` and `valid`, if they exist: `source`, `target` and perhaps `document_ids`.
    files: Mapping[str, Mapping[str, str]]
    #: The same for each kind of test. If there is only one, it need have no name.
    tests: Mapping[str, Mapping[str, str]]

    def keys(self) -> dict[str, Any]:
        """Returns the `data.*` config keys for training on this pair."""
        languages = {"source_lang": self.source_lang, "target_lang": self.target_lang}
        return flatten({"data": languages | dict(self.files)})


@dataclass(frozen=True)
class Cell:
    """One system on one language pair, at one point of the sweep and with one seed."""

    pair: PairCorpus
    system: str
    point: Keys
    seed: int
    #: Config keys, and `run.*` keys that become flags of the commands that run the model.
    keys: Keys
    #: A name that is unique among the pair's cells.
    name: str

    @property
    def trained(self) -> bool:
        return self.keys.get("system") != PROMPTING

    @property
    def is_remote(self) -> bool:
        """Whether an endpoint translates. It cannot score, so it has no further tests."""
        return ENDPOINT in self.keys


@dataclass(frozen=True)
class Grid:
    """The keys of an experiment file, with their defaults."""

    pairs: Sequence[PairCorpus]
    systems: Mapping[str, Keys]
    title: str = ""
    base: str = "base"
    config: Keys = field(default_factory=dict)
    seeds: Sequence[int] = (0,)
    sweep: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    tune: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    trial: Keys = field(default_factory=dict)
    test_documents: int | None = None
    metrics: Sequence[str] = ("bleu", "chrf")
    evaluate: Keys = field(default_factory=dict)
    contrastive: Mapping[str, Sequence[Path]] = field(default_factory=dict)
    analyses: Sequence[str] = ()
    shaded_documents: int = 20
    shaded_systems: Sequence[str] | None = None

    def cells(self, overrides: Keys) -> Iterator[Cell]:
        """Yields all cells. A system's keys and the sweep's take precedence over `overrides`."""
        for pair, (system, system_keys), point, seed in itertools.product(
            self.pairs, self.systems.items(), points(self.sweep), self.seeds
        ):
            keys = {**pair.keys(), "seed": seed, **self.config, **overrides, **system_keys, **point}
            shown = {**point, **({"seed": seed} if len(self.seeds) > 1 else {})}
            yield Cell(pair, system, point, seed, keys, " ".join([system, *format_keys(shown)]))


def points(axes: Mapping[str, Sequence[Any]]) -> list[dict[str, Any]]:
    """Returns every combination of the axes' values."""
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]


def format_keys(keys: Keys) -> list[str]:
    return [f"{k}={v:g}" if isinstance(v, float) else f"{k}={v}" for k, v in keys.items()]


def read_grid(file: str, data: Path | None, pairs: Sequence[str] = ()) -> Grid:
    """Reads an experiment file. Any `pairs` replace the file's own.

    A pair that lists no files has them in the folder `data`.
    """
    given = dict(run_file(file)[0])
    known = [f.name for f in fields(Grid)]
    for key in given.keys() - set(known):
        near = difflib.get_close_matches(key, known, n=1)
        hint = f"Did you mean {near[0]}?" if near else f"Keys: {', '.join(known)}."
        raise DemptError(f"{file}: {key} is no key of an experiment. {hint}")
    try:
        return _build_grid(given, Path(file), data, pairs)
    except DemptError as error:
        raise DemptError(f"{file}: {error}") from error


def _build_grid(given: dict[str, Any], file: Path, data: Path | None, pairs: Sequence[str]) -> Grid:
    """Checks the file's values, and resolves its systems, pairs and paths."""
    for key in ("config", "trial", "sweep", "tune", "evaluate", "contrastive"):
        if not isinstance(given.setdefault(key, {}), Mapping):
            raise DemptError(f"{key} must be a dict.")
        given[key] = flatten(given[key])
    lists = {key: given[key] for key in ("seeds", "metrics", "analyses") if key in given}
    for key, values in (lists | given["sweep"] | given["tune"]).items():
        if not isinstance(values, list | tuple | range) or not (values or key == "analyses"):
            raise DemptError(f"{key} is {values!r}; it must be a list of values.")
        if len(set(map(repr, values))) < len(values):
            raise DemptError(f"{key} has a value twice.")
    for key, least in (("test_documents", 1), ("shaded_documents", 0)):
        if (n := given.get(key)) is not None and (not isinstance(n, int) or n < least):
            raise DemptError(f"{key} is {n!r}; it must be a whole number, at least {least}.")

    systems = _by_name(given, "systems")
    given["systems"] = {name: _system(name, flatten(k), file) for name, k in systems.items()}
    if unknown := set(given.get("shaded_systems") or ()) - systems.keys():
        raise DemptError(f"shaded_systems has {min(unknown)}, which is not among the systems.")
    listed = _by_name(given, "pairs") if "pairs" in given or not pairs else {}
    given["pairs"] = [_pair(name, listed.get(name, {}), data) for name in pairs or listed]
    given["contrastive"] = {
        name: [(data or Path()) / path for path in ([paths] if isinstance(paths, str) else paths)]
        for name, paths in given["contrastive"].items()
    }
    given["base"] = _base(given.get("base", "base"), file)
    given.setdefault("title", file.stem)
    return Grid(**given)


def _system(name: str, keys: dict[str, Any], file: Path) -> Keys:
    """Completes a system's keys. Without a `system` or a `base`, its name is its `system`."""
    if ENDPOINT in keys:
        if "run.endpoint_model" not in keys:
            raise DemptError(f"{name} needs run.endpoint_model beside {ENDPOINT}.")
        if unknown := keys.keys() - {f"run.{key}" for key in ENDPOINT_OPTIONS}:
            raise DemptError(f"{min(unknown)} makes no sense for {name}, which is an endpoint.")
        return keys | {"system": PROMPTING}
    return keys | {"base": _base(keys["base"], file)} if "base" in keys else {"system": name} | keys


def _base(name: str, file: Path) -> str:
    """Resolves a `base`, which is a preset or a path relative to the experiment file."""
    return name if name in PRESETS else str(file.parent / name)


def _by_name(given: Keys, key: str) -> dict[str, Keys]:
    """Returns `given[key]`, a list of names or a dict of dicts, as a dict of dicts."""
    value = given.get(key)
    if isinstance(value, list | tuple) and all(isinstance(name, str) for name in value):
        value = {name: {} for name in value}
    if not (value and isinstance(value, Mapping)) or not all(
        isinstance(keys, Mapping) for keys in value.values()
    ):
        raise DemptError(f"{key} must be a list of names, or a dict from names to dicts.")
    return dict(value)


def _pair(name: str, given: Keys, data: Path | None) -> PairCorpus:
    """Builds a pair from the files that it lists, or else from those in its folder in `data`."""
    first, _, second = name.partition("-")
    source, target = given.get("source_lang", first), given.get("target_lang", second)
    if not source or not target or ("-" in second and "target_lang" not in given):
        raise DemptError(
            f"Name the pair {name} like fr-en, or give its source_lang and target_lang."
        )
    if unknown := given.keys() - {"source_lang", "target_lang", *SPLITS}:
        raise DemptError(f"The pair {name} has {min(unknown)}, which is not {', '.join(SPLITS)}.")
    files = {split: _files(given[split]) for split in SPLITS[:2] if split in given}
    test = given.get("test", {})
    kinds = test if isinstance(test, Mapping) else {"": test}
    tests = {kind: _files(own) for kind, own in kinds.items()}
    if not files and not tests:
        if data is None:
            raise DemptError(f"Name the folder that holds {name} in --data, or list its files.")
        folders = data / name, data / f"{target}-{source}", data
        folder = next((f for f in folders if (f / f"test.{source}").exists()), folders[0])
        for split in SPLITS:
            if split != "valid" or (folder / f"valid.{source}").exists():
                files[split] = _files([folder / f"{split}.{side}" for side in (source, target)])
        tests = {"": files.pop("test")}
    if not tests:
        raise DemptError(f"The pair {name} has no test files.")
    for path in (path for split in (*files.values(), *tests.values()) for path in split.values()):
        if not as_path(split_name(path)[0]).exists():
            raise DemptError(f"There is no {path}. `dempt prepare` writes the files of a pair.")
    return PairCorpus(name, source, target, files, tests)


def _files(given: Any) -> dict[str, str]:
    """Parses a split: one file with both languages, or source, target and perhaps document ids."""
    paths = given if isinstance(given, list | tuple) else [given, given]
    if len(paths) not in (2, 3):
        raise DemptError(f"{given!r} must be one file, or [source, target].")
    return dict(zip(("source", "target", "document_ids"), map(str, paths), strict=False))
