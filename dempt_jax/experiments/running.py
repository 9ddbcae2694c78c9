"""Takes each cell of a grid through tuning, training, decoding and its further tests."""

import contextlib
import json
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import filelock

from dempt_jax.config.schema import Config
from dempt_jax.errors import DemptError
from dempt_jax.experiments.commands import Commands, Subject
from dempt_jax.experiments.grid import Cell, Grid, Keys, Pair, format_keys, points
from dempt_jax.experiments.steps import BusyError, Runner, Step, StepError, file_name
from dempt_jax.files import write_whole
from dempt_jax.formats.common.pieces import Side
from dempt_jax.formats.corpus import read_documents, read_parallel
from dempt_jax.text.documents import Document, format_documents

Files = tuple[Path, Path]

_SECONDS_BETWEEN_TRIES = 10


@dataclass
class Outcome:
    """A cell's finished steps, and why any others failed."""

    cell: Cell
    test: Files
    #: The tuned keys of each trial, and its validation loss.
    trials: list[tuple[Keys, float]] = field(default_factory=list)
    chosen: Keys = field(default_factory=dict)
    training: Step | None = None
    decoding: Step | None = None
    contrastive: dict[str, Step] = field(default_factory=dict)
    analysis: Step | None = None
    shading: Step | None = None
    failures: list[str] = field(default_factory=list)

    @contextlib.contextmanager
    def carrying_on(self) -> Iterator[None]:
        try:
            yield
        except DemptError as error:
            self.failures.append(str(error))


def training_record(step: Step) -> dict[str, Any]:
    return json.loads((step.folder / "model/model.json").read_bytes())["training"]


def contrastive_files(paths: Sequence[Path]) -> tuple[list[Path], list[Path]]:
    """The sets, and any context files."""
    sets = [path for path in paths if ".json" in path.suffixes]
    return sets, [path for path in paths if path not in sets]


@dataclass
class Experiment:
    grid: Grid
    commands: Commands
    runner: Runner
    _written: dict[tuple[str, str], Files] = field(default_factory=dict)

    def cells(self, overrides: Keys) -> list[Cell]:
        """A wrong key or test file is refused now, and not after hours of other cells' work."""
        cells = list(self.grid.cells(overrides))
        for cell in cells:
            self._check(cell)
        return cells

    def run(self, cells: Sequence[Cell]) -> list[Outcome]:
        """A cell whose next step another process has is passed over, and tried again later."""
        outcomes: dict[int, Outcome] = {}
        while True:
            for number, cell in enumerate(cells):
                with contextlib.suppress(BusyError):
                    outcomes[number] = outcomes.get(number) or self._cell(cell)
            if len(outcomes) == len(cells):
                return [outcomes[number] for number in range(len(cells))]
            time.sleep(_SECONDS_BETWEEN_TRIES)

    def _check(self, cell: Cell) -> None:
        try:
            for keys in [{}, *({**self.grid.trial, **point} for point in points(self.grid.tune))]:
                config = self.commands.config({**cell.keys, **keys})
            if self.grid.tune and cell.trained and not config.data.valid.source:
                raise DemptError("tune needs validation files.")
        except DemptError as error:
            raise DemptError(f"{cell.name}: {error}") from error
        self._plain(cell.pair, "test", config)

    def _cell(self, cell: Cell) -> Outcome:
        config = self.commands.config(cell.keys)
        outcome = Outcome(cell, self._plain(cell.pair, "test", config))
        with outcome.carrying_on():
            if not cell.trained:
                shown = "train" in cell.pair.files and cell.keys.get("run.shots") != 0
                examples = self._plain(cell.pair, "train", config) if shown else None
                subject = self.commands.prompted(cell, examples)
            else:
                subject = self.commands.trained(cell, self._train(outcome))
            reading = subject.options.get("context", "none" if not outcome.training else None)
            reading = "none" if config.context.empty else reading or config.context.origin
            self._test(outcome, subject, reading)
        return outcome

    def _train(self, outcome: Outcome) -> Step:
        """A trial that fails, as one may at a high learning rate, only loses."""
        cell, failure = outcome.cell, None
        for point in points(self.grid.tune) if self.grid.tune else ():
            trial = self.commands.train(cell, {**cell.keys, **self.grid.trial, **point})
            try:
                self.runner.run(trial, " ".join([_title(cell), *format_keys(point)]))
                outcome.trials.append((point, training_record(trial)["valid_loss"]))
            except StepError as error:
                failure = error
        if failure and not outcome.trials:
            raise failure
        outcome.chosen = min(outcome.trials, key=lambda trial: trial[1], default=({}, 0))[0]
        final = self.commands.train(cell, {**cell.keys, **outcome.chosen})
        outcome.training = self.runner.run(final, _title(cell))
        return final

    def _test(self, outcome: Outcome, subject: Subject, reading: str) -> None:
        """`reading` is the kind of context that the model gets, such as `none` or `random`."""
        cell, (source, target), has_context = outcome.cell, outcome.test, reading != "none"

        def run(command: str, **flags: Any) -> Step:
            return self.runner.run(self.commands.use(cell, subject, command, **flags), _title(cell))

        with outcome.carrying_on():
            outcome.decoding = run("decode", input=source)
        for name, paths in self.grid.contrastive.items():
            sets, context = contrastive_files(paths)
            with outcome.carrying_on():
                more = {"context_files": context} if context else {}
                outcome.contrastive[name] = run("contrastive", set=sets, **more)
        if names := [name for name in self.grid.analyses if has_context or name == "attention"]:
            with outcome.carrying_on():
                given = {"source": source, "target": target, "analyses": names}
                outcome.analysis = run("analyze", json=None, **given)
        shaded = self.grid.shaded_systems is None or cell.system in self.grid.shaded_systems
        if outcome.decoding and has_context and shaded and self.grid.shaded_documents:
            heads = [outcome.decoding.folder / f"shaded.{side}" for side in ("source", "target")]
            # Random context needs another document to come from.
            count = max(self.grid.shaded_documents, 2 * (reading == "random"))
            for head, whole in zip(heads, (source, outcome.decoding.product), strict=True):
                _write(head, read_documents(whole, format="lines")[:count])
            with outcome.carrying_on():
                given = {"source": heads[0], "target": heads[1], "analyses": ["cxmi"]}
                outcome.shading = run("analyze", json=None, **given)

    def _plain(self, pair: Pair, split: str, config: Config) -> Files:
        """The split as lines, whatever its format."""
        if (pair.name, split) not in self._written:
            files, options = pair.files[split], config.data.file_options()
            folder = self.commands.workdir / "texts" / file_name(pair.name)
            languages = pair.source_lang, pair.target_lang
            side = Side("source", *languages, options, files.get("document_ids"))
            paths = folder / f"{split}.source", folder / f"{split}.target"
            sides = read_parallel(files["source"], files["target"], side)
            if not any(map(any, sides[1])):
                raise DemptError(f"{files['target']} has no sentences.")
            for path, documents in zip(paths, sides, strict=True):
                _write(path, documents[: self.grid.test_documents if split == "test" else None])
            self._written[pair.name, split] = paths
        return self._written[pair.name, split]


def _write(path: Path, documents: Sequence[Document]) -> None:
    content = format_documents(documents).encode()
    path.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(path.with_name(".texts")):
        if not path.exists() or path.read_bytes() != content:
            write_whole(path, content)


def _title(cell: Cell) -> str:
    return f"{cell.pair.name}, {cell.name}"
