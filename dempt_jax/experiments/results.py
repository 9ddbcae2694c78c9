"""Scores an experiment's translations, and gathers all that its steps found."""

import collections
import json
import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from dempt_jax.errors import DemptError
from dempt_jax.evaluation.accuracy import METHOD, compare
from dempt_jax.evaluation.comparison import METRICS
from dempt_jax.evaluation.contrastive_sets import ContrastiveItem, read_losses, read_sets
from dempt_jax.evaluation.significance import Bootstrap
from dempt_jax.experiments.grid import Grid, format_keys
from dempt_jax.experiments.running import Experiment, Outcome, contrastive_files, training_record
from dempt_jax.experiments.steps import Runner

Row = dict[str, Any]


def contrastive_sets(grid: Grid) -> dict[str, list[ContrastiveItem]]:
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
    groups = collections.defaultdict(list)
    for outcome in outcomes:
        groups[outcome.cell.pair.name].append(outcome)
    return groups


def gather(
    experiment: Experiment, outcomes: Sequence[Outcome], sets: dict[str, list[ContrastiveItem]]
) -> dict[str, Any]:
    """In the form of `evaluate --json`, with a row for each cell, and then the means of seeds."""
    results: dict[str, Any] = {"title": experiment.grid.title, "systems": []}
    results |= {"bootstrap": vars(Bootstrap()), "failures": []}
    signatures: dict[str, dict[str, str]] = collections.defaultdict(dict)
    for pair, own in by_pair(outcomes).items():
        rows = [*map(_row, own)]
        try:
            found = _evaluate(experiment, own, rows)
            results |= {"bootstrap": found["bootstrap"]}
            for metric, signature in found["signatures"].items():
                signatures[metric][pair] = signature
        except DemptError as error:
            results["failures"].append(f"{pair}: {error}")
        for name, items in sets.items():
            _add_accuracy(name, items, own, rows)
        results["systems"] += [*rows, *_means(rows)]
        results["failures"] += [f"{pair}, {o.cell.name}: {f}" for o in own for f in o.failures]
    signed = {metric: _signature(own) for metric, own in signatures.items()}
    return results | {
        "signatures": signed | dict.fromkeys(sets, METHOD),
        "notes": results["failures"],
    }


def _signature(own: dict[str, str]) -> str:
    """`own` has each pair's. They differ where BLEU's tokeniser does."""
    groups = {text: [pair for pair in own if own[pair] == text] for text in own.values()}
    if len(groups) == 1:
        return next(iter(groups))
    return "; ".join(f"{text} ({', '.join(pairs)})" for text, pairs in groups.items())


def _row(outcome: Outcome) -> Row:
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
        more |= dict(_analysed(json.loads(outcome.analysis.product.read_bytes())))
    return row


def _analysed(found: dict[str, Any]) -> Iterator[tuple[str, float]]:
    if "attention" in found:
        yield "Attention entropy", found["attention"]["all"]["entropy"]
        yield "On the current sentence", found["attention"]["all"]["current"]
    yield from (
        (f"Loss, window {own['sentences']}", own["loss"]) for own in found.get("window", ())
    )
    yield from ((f"Loss, context {k}", own["loss"]) for k, own in found.get("random", {}).items())
    if "cxmi" in found:
        yield "CXMI", found["cxmi"]["mean"]


def _evaluate(experiment: Experiment, outcomes: Sequence[Outcome], rows: list[Row]) -> Any:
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
    found = json.loads(Runner(wait=True).run(step, pair.name).product.read_bytes())
    for row, system in zip(scored, found["systems"], strict=True):
        row |= {key: value for key, value in system.items() if key != "name"}
    return found


def _add_accuracy(
    name: str, items: list[ContrastiveItem], outcomes: Sequence[Outcome], rows: list[Row]
) -> None:
    steps = (outcome.contrastive.get(name) for outcome in outcomes)
    done = [(row, str(step.product)) for row, step in zip(rows, steps, strict=True) if step]
    summaries = compare(items, [read_losses(file, items) for _, file in done])
    for (row, _), found in zip(done, summaries, strict=True):
        row.setdefault("contrastive", {})[name] = found
        row["scores"][name], row["intervals"][name] = found["accuracy"], found["interval"]
        row["p_values"] |= {name: found["p_value"]} if "p_value" in found else {}
        kinds = found["breakdowns"].get("phenomenon", {})
        row["more"] |= {k: v["accuracy"] for k, v in kinds.items() if len(kinds) > 1}


def _means(rows: Sequence[Row]) -> Iterator[Row]:
    groups = collections.defaultdict(list)
    for row in rows:
        if row["scores"]:
            groups[" ".join([row["system"], *format_keys(row["point"])])].append(row)
    for name, own in groups.items():
        if len(own) > 1:
            values = {
                k: [r["scores"][k] for r in own if k in r["scores"]] for k in own[0]["scores"]
            }
            yield {
                "pair": own[0]["pair"],
                "name": f"{name}, mean of {len(own)} seeds",
                "scores": {k: statistics.fmean(v) for k, v in values.items()},
                "intervals": {},
                "p_values": {},
                "more": {
                    f"SD of {METRICS.get(k, k)}": statistics.stdev(v)
                    for k, v in values.items()
                    if len(v) > 1
                },
            }
