"""Takes each cell of a grid through tuning, training and decoding."""

import json
from dataclasses import dataclass, field
from pathlib import Path

from dempt_jax.corpus.documents import format_documents
from dempt_jax.corpus.parallel import read_parallel
from dempt_jax.experiments.commands import PROMPTING, Commands
from dempt_jax.experiments.grid import Cell, Grid, Keys, points
from dempt_jax.experiments.steps import Runner, Step, StepError
from dempt_jax.files import write_whole


@dataclass
class Outcome:
    cell: Cell
    trials: list[tuple[Keys, float | None]] = field(default_factory=list)
    chosen: Keys = field(default_factory=dict)
    training: Step | None = None
    decoding: Step | None = None
    failures: list[str] = field(default_factory=list)


def run_grid(grid: Grid, overrides: Keys, workdir: Path) -> list[Outcome]:
    commands, runner = Commands(grid.base, workdir), Runner()
    for cell in grid.cells(overrides):
        pair = cell.pair
        files = {}
        for split, n in (("test", grid.test_documents), ("train", None)):
            sides = read_parallel(pair.files[split]["source"], pair.files[split]["target"])
            files[split] = workdir / f"{split}.source", workdir / f"{split}.target"
            for p, s in zip(files[split], sides):
                write_whole(p, format_documents(s[:n]).encode())
        try:
            if cell.keys["system"] == PROMPTING:
                subject = commands.prompted(cell, files["train"])
            else:
                trials = []
                for point in points(grid.tune):
                    try:
                        step = runner.run(
                            commands.train(cell, {**cell.keys, **grid.trial, **point}),
                            f"{cell.name} {point}",
                        )
                    except StepError:
                        continue
                    trials.append(
                        (
                            json.loads((step.folder / "model/model.json").read_bytes())["training"][
                                "valid_loss"
                            ],
                            point,
                        )
                    )
                print(cell.name, trials, flush=True)
                if (workdir / "only_trials").exists():
                    continue
                best = min(trials, key=lambda t: t[0])[1]
                subject = commands.trained(
                    cell, runner.run(commands.train(cell, {**cell.keys, **best}), cell.name)
                )
            if not (workdir / "no_decode").exists():
                runner.run(commands.use(cell, subject, "decode", input=files["test"][0]), cell.name)
        except StepError:
            pass
    return []
