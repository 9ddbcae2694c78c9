"""Collects what a report shows beside its table: learning curves, sweeps and translations."""

import collections
import json
import statistics
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from dempt_jax.config.schema import FileOptions
from dempt_jax.evaluation.compared_texts import ComparedTexts
from dempt_jax.evaluation.comparison import METRICS
from dempt_jax.evaluation.grouping import group_by_key, mean_by_key
from dempt_jax.experiments.grid import Grid, format_keys
from dempt_jax.experiments.report.page import Plot, browsable
from dempt_jax.experiments.results import Row, by_pair
from dempt_jax.experiments.running import Outcome
from dempt_jax.formats.common.pieces import Side

_CURVES = {
    "loss": "Training loss",
    "valid_loss": "Validation loss",
    "valid_bleu": "Validation BLEU",
}
_POINTS = 25  # The most points in a curve. Each is the mean of the logged steps since the last.
#: The columns that are plotted against a sweep's values, in addition to the scores.
_SWEPT = ("Valid loss", "Context loss", "Attention entropy", "On the current sentence")


def plots(grid: Grid, outcomes: Sequence[Outcome], rows: Sequence[Row]) -> Iterator[Plot]:
    """Yields each language pair's plots, except those in which no line has two points."""
    for pair, members in by_pair(outcomes).items():
        cells = [row for row in rows if row["pair"] == pair and "point" in row]
        # Cells that share a model would hide each other's lines, so only the first is drawn.
        shared = group_by_key((o.training.folder, o) for o in members if o.training)
        models = {folder: group[0] for folder, group in shared.items()}
        candidates = (*_curves(models), *_tuning(grid, [*models.values()]), *_sweeps(grid, cells))
        drawn = (plot for plot in candidates if any(len(line) > 1 for line in plot.lines.values()))
        yield from (plot._replace(title=f"{plot.title}, {pair}") for plot in drawn)


def documents(outcomes: Sequence[Outcome]) -> Iterator[dict[str, Any]]:
    """Yields each language pair's translations, for the report's sentence browser."""
    for pair, members in by_pair(outcomes).items():
        if done := [(outcome, outcome.decoding) for outcome in members if outcome.decoding]:
            test, translations = members[0].test, [str(step.product) for _, step in done]
            side = Side(options=FileOptions(format=test.format))
            texts = ComparedTexts.read(str(test.source), [str(test.target)], translations, side)
            shades: list[Any] = [
                json.loads(o.shading.product.read_bytes())["cxmi"]["sentences"] if o.shading else []
                for o, _ in done
            ]
            yield browsable(pair, texts, [o.cell.name for o, _ in done], shades)


def _curves(models: Mapping[Path, Outcome]) -> Iterator[Plot]:
    """Yields the learning curves of the models, which are given by their work folders."""
    logs = {
        outcome.cell.name: [*map(json.loads, (folder / "metrics.jsonl").read_bytes().splitlines())]
        for folder, outcome in models.items()
    }
    for key, title in _CURVES.items():
        lines = {name: _downsample(log, key) for name, log in logs.items()}
        yield Plot("curves", title, "epoch", lines)


def _downsample(log: Sequence[Mapping[str, float]], key: str) -> list[tuple[Any, float]]:
    """Returns the logged values of `key` by epoch, averaged down to at most `_POINTS` points."""
    points = [(record["epoch"], record[key]) for record in log if key in record]
    size = -(-len(points) // _POINTS) or 1
    runs = (points[start : start + size] for start in range(0, len(points), size))
    return [(run[-1][0], statistics.fmean(y for _, y in run)) for run in runs]


def _tuning(grid: Grid, outcomes: Sequence[Outcome]) -> Iterator[Plot]:
    """Yields a plot of validation loss against each tuned key."""
    for key in grid.tune:
        trials = ((o.cell.name, keys, loss) for o in outcomes for keys, loss in o.trials)
        yield Plot("sweeps", "Validation loss in tuning", key, _lines(key, trials))


def _sweeps(grid: Grid, rows: Sequence[Row]) -> Iterator[Plot]:
    """Yields a plot of each score against each swept key."""
    values = [r["scores"] | {k: r["more"][k] for k in _SWEPT if k in r["more"]} for r in rows]
    for key in grid.sweep:
        for name in dict.fromkeys(name for row in values for name in row):
            pairs = zip(rows, values, strict=True)
            data = ((row["system"], row["point"], v[name]) for row, v in pairs if name in v)
            yield Plot("sweeps", METRICS.get(name, name), key, _lines(key, data))


def _lines(key: str, data: Iterable[tuple[str, Any, float]]) -> dict[str, list[tuple[Any, float]]]:
    """Returns a line over `key` for each name and setting of the other keys. Seeds are averaged."""
    lines = collections.defaultdict(list)
    for name, point, value in data:
        others = format_keys({k: v for k, v in point.items() if k != key})
        lines[" ".join([name, *others])].append((point[key], value))
    return {name: list(mean_by_key(points).items()) for name, points in lines.items()}
