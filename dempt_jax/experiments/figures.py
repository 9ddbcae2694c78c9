"""What an experiment's report shows beside its table: curves, sweeps and documents."""

import collections
import json
import statistics
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from dempt_jax.evaluation.compared_texts import ComparedTexts
from dempt_jax.evaluation.comparison import METRICS
from dempt_jax.experiments.grid import Grid, format_keys
from dempt_jax.experiments.report.page import Plot, browsable
from dempt_jax.experiments.results import Row, by_pair
from dempt_jax.experiments.running import Outcome
from dempt_jax.formats.corpus import read_documents

_CURVES = {
    "loss": "Training loss",
    "valid_loss": "Validation loss",
    "valid_bleu": "Validation BLEU",
}
_POINTS = 25  # In a curve. Each is the mean of the logged steps up to it.
#: The columns beside the scores that a sweep's plots show.
_SWEPT = ("Valid loss", "Context loss", "Attention entropy", "On the current sentence")


def plots(grid: Grid, outcomes: Sequence[Outcome], rows: Sequence[Row]) -> Iterator[Plot]:
    for pair, own in by_pair(outcomes).items():
        cells = [row for row in rows if row["pair"] == pair and "point" in row]
        # Cells that share a model would hide each other's lines.
        first = {o.training.folder: o for o in reversed(own) if o.training}
        models = [o for o in own if o.training and first[o.training.folder] is o]
        found = (*_curves(models), *_tuning(grid, models), *_sweeps(grid, cells))
        drawn = (plot for plot in found if any(len(line) > 1 for line in plot.lines.values()))
        yield from (plot._replace(title=f"{plot.title}, {pair}") for plot in drawn)


def documents(outcomes: Sequence[Outcome]) -> Iterator[dict[str, Any]]:
    for pair, own in by_pair(outcomes).items():
        if done := [(outcome, outcome.decoding) for outcome in own if outcome.decoding]:
            paths = *own[0].test, *(step.product for _, step in done)
            sides = [read_documents(path, format="lines") for path in paths]
            texts = ComparedTexts(sides[0], sides[1:2], sides[2:])
            shades: list[Any] = [
                json.loads(o.shading.product.read_bytes())["cxmi"]["sentences"] if o.shading else []
                for o, _ in done
            ]
            yield browsable(pair, texts, [o.cell.name for o, _ in done], shades)


def _curves(outcomes: Sequence[Outcome]) -> Iterator[Plot]:
    logs = {
        o.cell.name: [
            *map(json.loads, (o.training.folder / "metrics.jsonl").read_bytes().splitlines())
        ]
        for o in outcomes
        if o.training
    }
    for key, title in _CURVES.items():
        lines = {
            n: _thinned([(x["epoch"], x[key]) for x in log if key in x]) for n, log in logs.items()
        }
        yield Plot("curves", title, "epoch", lines)


def _thinned(points: list[tuple[float, float]]) -> list[tuple[Any, float]]:
    size = -(-len(points) // _POINTS) or 1
    runs = (points[start : start + size] for start in range(0, len(points), size))
    return [(run[-1][0], statistics.fmean(y for _, y in run)) for run in runs]


def _tuning(grid: Grid, outcomes: Sequence[Outcome]) -> Iterator[Plot]:
    for key in grid.tune:
        trials = ((o.cell.name, keys, loss) for o in outcomes for keys, loss in o.trials)
        yield Plot("sweeps", "Validation loss in tuning", key, _lines(key, trials))


def _sweeps(grid: Grid, rows: Sequence[Row]) -> Iterator[Plot]:
    values = [r["scores"] | {k: r["more"][k] for k in _SWEPT if k in r["more"]} for r in rows]
    for key in grid.sweep:
        for name in dict.fromkeys(name for own in values for name in own):
            pairs = zip(rows, values, strict=True)
            found = ((row["system"], row["point"], own[name]) for row, own in pairs if name in own)
            yield Plot("sweeps", METRICS.get(name, name), key, _lines(key, found))


def _lines(key: str, found: Iterable[tuple[str, Any, float]]) -> dict[str, list[tuple[Any, float]]]:
    """A line for each name and setting of the other keys, with the mean over seeds."""
    lines: dict[str, dict[Any, list[float]]] = collections.defaultdict(dict)
    for name, point, value in found:
        others = format_keys({k: v for k, v in point.items() if k != key})
        lines[" ".join([name, *others])].setdefault(point[key], []).append(value)
    return {n: [(x, statistics.fmean(ys)) for x, ys in line.items()] for n, line in lines.items()}
