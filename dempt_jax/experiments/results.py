"""Scores an experiment's translations, and gathers and saves the results of all its steps."""

import json
import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from dempt_jax.errors import DemptError
from dempt_jax.evaluation.accuracy import METHOD, compare
from dempt_jax.evaluation.comparison import METRICS
from dempt_jax.evaluation.contrastive_sets import ContrastiveItem, read_losses, read_sets
from dempt_jax.evaluation.grouping import group_by_key
from dempt_jax.evaluation.result_tables import STYLES, render
from dempt_jax.evaluation.significance import Bootstrap, p_value_of_means
from dempt_jax.experiments.grid import Cell, Grid, format_keys
from dempt_jax.experiments.running import Experiment, Outcome, contrastive_files, training_record
from dempt_jax.experiments.steps import Runner, file_name
from dempt_jax.experiments.texts import Files
from dempt_jax.files import make_folder
from dempt_jax.outputs import MANIFEST, Outputs

#: One line of the results table, in the form of a system in `evaluate --json`.
Row = dict[str, Any]

_SEED_TEST = "For a mean over seeds, p is from Welch's t-test on the seeds' scores."

REPORT = "report.html"


def contrastive_sets(grid: Grid) -> dict[str, list[ContrastiveItem]]:
    """Reads and checks the grid's contrastive sets."""
    sets = {}
    for name, paths in grid.contrastive.items():
        files, context = contrastive_files(paths)
        if not files or len(context) not in (0, 2):
            raise DemptError(f"contrastive.{name} needs .json sets, and no or two context files.")
        if name in METRICS:
            raise DemptError(f"contrastive.{name} has the name of a metric. Choose another.")
        sets[name] = read_sets([*map(str, files)], [*map(str, context)])
    return sets


def by_pair(outcomes: Sequence[Outcome]) -> dict[str, list[Outcome]]:
    return group_by_key((outcome.cell.pair.name, outcome) for outcome in outcomes)


def gather(
    experiment: Experiment, outcomes: Sequence[Outcome], sets: dict[str, list[ContrastiveItem]]
) -> dict[str, Any]:
    """Returns the results in the form of `evaluate --json`.

    Each language pair has a row for each cell, followed by the means over seeds.
    """
    systems, failures, signatures, bootstrap = [], [], [], vars(Bootstrap())
    for pair, members in by_pair(outcomes).items():
        rows = [*map(_row, members)]
        try:
            evaluation = _evaluate(experiment, members, rows)
            bootstrap = evaluation["bootstrap"]
            signatures += [(k, (text, pair)) for k, text in evaluation["signatures"].items()]
        except DemptError as error:
            failures.append(f"{pair}: {error}")
        for name, items in sets.items():
            _add_accuracy(name, items, members, rows)
        systems += [*rows, *_means(rows)]
        failures += [f"{pair}, {o.cell.name}: {f}" for o in members for f in o.failures]
    merged = {metric: _merge_signatures(v) for metric, v in group_by_key(signatures).items()}
    return {
        "title": experiment.grid.title,
        "systems": systems,
        "bootstrap": bootstrap,
        "failures": failures,
        "signatures": merged | dict.fromkeys(sets, METHOD),
        "notes": [_SEED_TEST] * any(r["p_values"] and "seed" not in r for r in systems) + failures,
    }


def plan_outputs(experiment: Experiment, cells: Sequence[Cell], overwrite: bool) -> Outputs:
    """Guards the files that people read and may edit: the tables, the report and translations."""
    workdir = experiment.commands.workdir
    tables = [workdir / f"results{ending}" for ending in STYLES.values()]
    translations = (_translation_file(workdir, c, experiment.test_files(c)) for c in cells)
    members = [*tables, workdir / REPORT, *translations]
    # An experiment that finished before there were manifests has none.
    is_unrecorded = any(workdir.glob("evaluate/*/done.json")) and not (workdir / MANIFEST).exists()
    members = list(dict.fromkeys(members))
    return Outputs(folder=workdir, members=members, overwrite=overwrite or is_unrecorded)


def save(
    outputs: Outputs, results: dict[str, Any], report: str, outcomes: Sequence[Outcome]
) -> None:
    """Writes the results in every style, the report, and each cell's translation and model link."""
    workdir = outputs.folder
    assert workdir
    with outputs.writing() as stage:
        for style, ending in STYLES.items():
            table = render(results, style)
            stage.write(workdir / f"results{ending}", table.encode(errors="surrogateescape"))
        stage.write(workdir / REPORT, report.encode(errors="surrogateescape"))
        for outcome in outcomes:
            if outcome.decoding:
                translation = outcome.decoding.product.read_bytes()
                stage.write(_translation_file(workdir, outcome.cell, outcome.test), translation)
    for outcome in outcomes:
        name = _path_of(outcome.cell)
        if outcome.training:
            make_folder((link := workdir / "models" / name).parent)
            link.unlink(missing_ok=True)
            link.symlink_to(Path("../..", outcome.training.folder.relative_to(workdir)))


def _path_of(cell: Cell) -> Path:
    return Path(file_name(cell.pair.name), file_name(cell.name))


def _translation_file(workdir: Path, cell: Cell, test: Files) -> Path:
    return workdir / f"translations/{_path_of(cell)}.{'jsonl' if test.has_examples else 'txt'}"


def _merge_signatures(signatures: Sequence[tuple[str, str]]) -> str:
    """Joins a metric's (signature, language pair) tuples. BLEU's differ with the tokeniser."""
    groups = group_by_key(signatures)
    if len(groups) == 1:
        return next(iter(groups))
    return "; ".join(f"{text} ({', '.join(pairs)})" for text, pairs in groups.items())


def _row(outcome: Outcome) -> Row:
    """Returns a cell's row, with what its steps recorded but without scores."""
    cell = outcome.cell
    row: Row = {"pair": cell.pair.name, "name": cell.name, "system": cell.system, "seed": cell.seed}
    row |= {"point": cell.point, "scores": {}, "intervals": {}, "p_values": {}}
    row["trials"] = [{"keys": keys, "valid_loss": loss} for keys, loss in outcome.trials]
    row["more"] = more = dict(outcome.chosen)
    if outcome.training:
        row["model"], record = str(outcome.training.folder), training_record(outcome.training)
        losses = {"valid_loss": "Valid loss", "valid_context_loss": "Context loss"}
        more |= {heading: record[key] for key, heading in losses.items() if key in record}
        if count := record.get("trainable_parameters"):
            share = 100 * count / (count + record["frozen_parameters"])
            more |= {"Trainable": count, "Trainable, %": share}
        more["Training, s"] = round(outcome.training.seconds)
    if outcome.decoding:
        row["translation"] = str(outcome.decoding.product)
        more["Decoding, s"] = round(outcome.decoding.seconds)
    if outcome.analysis:
        more.update(_analysis_columns(json.loads(outcome.analysis.product.read_bytes())))
    return row


def _analysis_columns(analyses: dict[str, Any]) -> Iterator[tuple[str, float]]:
    """Yields the headings and values that the table takes from the output of `analyze`."""
    if "attention" in analyses:
        yield "Attention entropy", analyses["attention"]["all"]["entropy"]
        yield "On the current sentence", analyses["attention"]["all"]["current"]
    for window in analyses.get("window", ()):
        yield f"Loss, window {window['sentences']}", window["loss"]
    for kind, quality in analyses.get("random", {}).items():
        yield f"Loss, context {kind}", quality["loss"]
    if "cxmi" in analyses:
        yield "CXMI", analyses["cxmi"]["mean"]
    if "gain" in analyses:
        yield "Context gain", analyses["gain"]["mean"]
        yield "p (context gain)", analyses["gain"]["p_value"]


def _evaluate(experiment: Experiment, outcomes: Sequence[Outcome], rows: list[Row]) -> Any:
    """Runs `evaluate` on one pair's translations, updates the `rows`, and returns its output."""
    scored = [row for row in rows if "translation" in row]
    if not scored:
        raise DemptError("nothing is translated.")
    pair, (source, reference) = outcomes[0].cell.pair, outcomes[0].test
    flags = {
        "source": source,
        "reference": reference,
        "hypothesis": [Path(row["translation"]) for row in scored],
        "target_lang": pair.target_lang,
        "metrics": list(experiment.grid.metrics),
        "json": None,
    }
    step = experiment.commands.step("evaluate", pair.name, flags | dict(experiment.grid.evaluate))
    evaluation = json.loads(Runner(wait=True).run(step, pair.name).product.read_bytes())
    for row, system in zip(scored, evaluation["systems"], strict=True):
        row["more"] |= system.pop("more", {})
        row |= {key: value for key, value in system.items() if key != "name"}
    return evaluation


def _add_accuracy(
    name: str, items: list[ContrastiveItem], outcomes: Sequence[Outcome], rows: list[Row]
) -> None:
    """Adds each cell's accuracy on the contrastive set `name` to its row."""
    steps = (outcome.contrastive.get(name) for outcome in outcomes)
    done = [(row, str(step.product)) for row, step in zip(rows, steps, strict=True) if step]
    summaries = compare(items, [read_losses(file, items) for _, file in done])
    for (row, _), summary in zip(done, summaries, strict=True):
        row.setdefault("contrastive", {})[name] = summary
        row["scores"][name], row["intervals"][name] = summary["accuracy"], summary["interval"]
        row["p_values"] |= {name: summary["p_value"]} if "p_value" in summary else {}
        kinds = summary["breakdowns"].get("phenomenon", {})
        row["more"] |= {k: v["accuracy"] for k, v in kinds.items() if len(kinds) > 1}


def _means(rows: Sequence[Row]) -> Iterator[Row]:
    """Yields the means of each setting with several scored seeds, tested against the first."""
    groups = group_by_key(
        (" ".join([row["system"], *format_keys(row["point"])]), row["scores"])
        for row in rows
        if row["scores"]
    )
    baseline: dict[str, list[float]] = {}
    for number, (name, seeds) in enumerate(groups.items()):
        values = {k: [scores[k] for scores in seeds if k in scores] for k in seeds[0]}
        baseline = baseline if number else values
        if len(seeds) > 1:
            several = {k: v for k, v in values.items() if len(v) > 1}
            tested = [k for k in several if number and k in baseline]
            yield {
                "pair": rows[0]["pair"],
                "name": f"{name}, mean of {len(seeds)} seeds",
                "scores": {k: statistics.fmean(v) for k, v in values.items()},
                "intervals": {},
                "p_values": {k: p_value_of_means(values[k], baseline[k]) for k in tested},
                "more": {
                    f"SD of {METRICS.get(k, k)}": statistics.stdev(v) for k, v in several.items()
                },
            }
