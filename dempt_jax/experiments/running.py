"""Takes each cell of a grid through tuning, training, decoding and its further tests."""

import contextlib
import functools
import json
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dempt_jax.config.schema import Config
from dempt_jax.errors import DemptError
from dempt_jax.experiments.commands import Commands, ModelSpec
from dempt_jax.experiments.grid import Cell, Grid, Keys, PairCorpus, format_keys, points
from dempt_jax.experiments.steps import BusyError, Runner, Step, StepError, file_name
from dempt_jax.experiments.texts import Files, write_split, write_start
from dempt_jax.formats.common.pieces import Side
from dempt_jax.models.hub import check_convertible
from dempt_jax.systems.rules import refuse_unused_context

_SECONDS_BETWEEN_TRIES = 10


@dataclass
class Outcome:
    """A cell's finished steps, and why any others failed."""

    cell: Cell
    test: Files
    #: The tuned keys of each trial, and its validation loss.
    trials: list[tuple[Keys, float]] = field(default_factory=list)
    #: The tuned keys of the best trial.
    chosen: Keys = field(default_factory=dict)
    training: Step | None = None
    decoding: Step | None = None
    contrastive: dict[str, Step] = field(default_factory=dict)
    analysis: Step | None = None
    #: The CXMI analysis of the cell's own translation, by which the report shades tokens.
    shading: Step | None = None
    failures: list[str] = field(default_factory=list)

    @contextlib.contextmanager
    def recording_failure(self) -> Iterator[None]:
        """Adds a `DemptError` to `failures` instead of raising it, so that other steps go on."""
        try:
            yield
        except DemptError as error:
            self.failures.append(str(error))


def training_record(step: Step) -> dict[str, Any]:
    """Returns the `training` section of the `model.json` that a training step saved."""
    return json.loads((step.folder / "model/model.json").read_bytes())["training"]


def contrastive_files(paths: Sequence[Path]) -> tuple[list[Path], list[Path]]:
    """Divides the paths into contrastive sets, which are JSON, and context files."""
    sets = [path for path in paths if ".json" in path.suffixes]
    return sets, [path for path in paths if path not in sets]


@dataclass
class Experiment:
    """Runs the steps of a grid's cells, perhaps beside other processes in the same folder."""

    grid: Grid
    commands: Commands
    runner: Runner
    _written: dict[tuple[str, str], Files] = field(default_factory=dict)

    def cells(self, overrides: Keys) -> list[Cell]:
        """Lists and checks all cells, so that a wrong key or test file fails before any work."""
        cells = list(self.grid.cells(overrides))
        for cell in cells:
            self._check(cell)
        return cells

    def check_backbones(self, cells: Sequence[Cell]) -> None:
        """Refuses a backbone that this installation cannot read, without fetching any weights."""
        configs = (self.commands.config(cell.keys) for cell in cells if not cell.is_remote)
        # A model that a run continues from has already been through the conversion.
        backbones = (config.backbone for config in configs if not config.train.init_from)
        for name, revision in dict.fromkeys((b.chosen_name, b.revision) for b in backbones):
            if name:
                check_convertible(name, revision)

    def run(self, cells: Sequence[Cell]) -> list[Outcome]:
        """Runs all cells. One whose next step another process is running is tried again later."""
        outcomes: dict[int, Outcome] = {}
        while True:
            for number, cell in enumerate(cells):
                with contextlib.suppress(BusyError):
                    outcomes[number] = outcomes.get(number) or self._run_cell(cell)
            if len(outcomes) == len(cells):
                return [outcomes[number] for number in range(len(cells))]
            time.sleep(_SECONDS_BETWEEN_TRIES)

    def test_files(self, cell: Cell) -> Files:
        return self._plain(cell.pair, "test", self.commands.config(cell.keys))

    def _check(self, cell: Cell) -> None:
        try:
            for keys in [{}, *({**self.grid.trial, **point} for point in points(self.grid.tune))]:
                config = self.commands.config({**cell.keys, **keys})
            if cell.trained:
                refuse_unused_context(config, self.grid.systems[cell.system])
            corpora = config.data, *config.data.corpora.values()
            if self.grid.tune and cell.trained and not any(c.valid.source for c in corpora):
                raise DemptError("tune needs validation files.")
        except DemptError as error:
            raise DemptError(f"{cell.name}: {error}") from error
        test = self.test_files(cell)
        if "accuracy" in str(self.grid.metrics).lower() and not test.has_examples:
            raise DemptError(
                f"Accuracy needs test rows with their own context in {cell.pair.name}."
            )

    def _run_cell(self, cell: Cell) -> Outcome:
        config = self.commands.config(cell.keys)
        outcome = Outcome(cell, self.test_files(cell))
        with outcome.recording_failure():
            if not cell.trained:
                shown = "train" in cell.pair.files and cell.keys.get("run.shots") != 0
                examples = self._plain(cell.pair, "train", config) if shown else None
                describe = self.commands.remote if cell.is_remote else self.commands.prompted
                model = describe(cell, examples)
            else:
                model = self.commands.trained(cell, self._train(outcome))
            default = config.context.origin if cell.trained else "none"
            kind = model.options.get("context", default) or config.context.origin
            self._test(outcome, model, "none" if config.context.empty else kind)
        return outcome

    def _train(self, outcome: Outcome) -> Step:
        """Tunes the cell's keys, and trains with the best.

        A trial may fail, as at a high learning rate. That is an error only if all trials do.
        """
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

    def _test(self, outcome: Outcome, model: ModelSpec, context_kind: str) -> None:
        """Decodes the test set, and runs the contrastive sets and the analyses.

        `context_kind` is the context that the model gets, such as `none` or `random`.
        """
        cell, (source, target), has_context = outcome.cell, outcome.test, context_kind != "none"

        def run(command: str, **flags: Any) -> Step:
            step = self.commands.run_model(cell, model, command, **flags)
            return self.runner.run(step, _title(cell))

        analyze = functools.partial(run, "analyze", json=None)
        with outcome.recording_failure():
            outcome.decoding = run("decode", input=source)
        if cell.is_remote:
            return
        for name, paths in self.grid.contrastive.items():
            sets, context = contrastive_files(paths)
            with outcome.recording_failure():
                more = {"context_files": context} if context else {}
                outcome.contrastive[name] = run("contrastive", set=sets, **more)
        if names := [name for name in self.grid.analyses if has_context or name == "attention"]:
            with outcome.recording_failure():
                outcome.analysis = analyze(source=source, target=target, analyses=names)
        shaded = self.grid.shaded_systems is None or cell.system in self.grid.shaded_systems
        if outcome.decoding and has_context and shaded and self.grid.shaded_documents:
            # Random context needs another document to come from.
            count = max(self.grid.shaded_documents, 2 * (context_kind == "random"))
            folder, translation = outcome.decoding.folder, outcome.decoding.product
            start = write_start(folder / "shaded", outcome.test, translation, count)
            with outcome.recording_failure():
                outcome.shading = analyze(**start._asdict(), analyses=["cxmi"])

    def _plain(self, pair: PairCorpus, split: str, config: Config) -> Files:
        """Writes a split as plain files, once, and returns their paths."""
        if (pair.name, split) not in self._written:
            stem = self.commands.workdir / "texts" / file_name(pair.name) / split
            side = Side("source", pair.source_lang, pair.target_lang, config.data.file_options())
            parts = pair.tests if split == "test" else {"": pair.files[split]}
            count = self.grid.test_documents if split == "test" else None
            self._written[pair.name, split] = write_split(stem, parts, side, count)
        return self._written[pair.name, split]


def _title(cell: Cell) -> str:
    return f"{cell.pair.name}, {cell.name}"
