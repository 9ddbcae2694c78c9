"""Test on a contrastive set: does the true translation score above the false ones?"""

import json
from collections.abc import Sequence
from typing import Any

from dempt_jax.cli.command import SEVERAL, Parser, from_flags, in_job, write_output
from dempt_jax.cli.model_flags import ModelChoice, add_model_flags
from dempt_jax.config.schema import FileOptions
from dempt_jax.evaluation.contrastive_sets import ContrastiveItem, read_losses, read_sets
from dempt_jax.evaluation.significance import format_p
from dempt_jax.files import as_path
from dempt_jax.formats.input_file import paths_read
from dempt_jax.outputs import Outputs
from dempt_jax.reporting import log, progress_bar
from dempt_jax.text.plain_table import plain_table


def main(parser: Parser, arguments: list[str]) -> None:
    parser.add_argument(
        "--set",
        required=True,
        metavar="FILE",
        help="the JSON of Voita et al., ContraPro or DiscEvalMT; several are pooled",
        **SEVERAL,
    )
    add_model_flags(parser, several=True)
    parser.add_argument(
        "--scores", metavar="FILE", help="instead of a model: a loss for each candidate", **SEVERAL
    )
    parser.add_argument(
        "--context-files", nargs=2, metavar=("SOURCE", "TARGET"), help="ContraPro's context"
    )
    parser.add_argument("--save-scores", type=as_path, metavar="FILE", help="of the last system")
    parser.add_argument("--encoding", metavar="NAME", help="of the sets and context files")
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")
    flags = parser.parse_args(arguments)
    # `None` is the --backbone, or else the default translator.
    folders = flags.model or ([None] if flags.backbone or not flags.scores else [])
    choices = [ModelChoice(flags, folder) for folder in folders]
    items = read_sets(flags.set, flags.context_files, from_flags(FileOptions, flags).encoding)
    if choices and not flags.context_files and all(len(item.source) == 1 for item in items):
        log.warning("The set has no earlier sentences. For ContraPro's, give --context-files.")
    if alike := sum(not item.has_rival for item in items):
        log.warning(f"{alike} example(s) are left out, as all their candidates are the same text.")
    inputs = paths_read(*flags.set, *(flags.scores or ()), *(flags.context_files or ()))
    inputs += [path for choice in choices for path in choice.inputs()]
    outputs = Outputs(files=[flags.save_scores] if flags.save_scores else [], inputs=inputs)

    systems = [(name, read_losses(name, items)) for name in flags.scores or ()]
    with in_job() as leader:
        systems += [(choice.name, _losses(choice, items)) for choice in choices]
    if not leader:
        return
    from dempt_jax.evaluation.accuracy import compare

    summaries = compare(items, [losses for _, losses in systems])
    results = [{"name": name} | s for (name, _), s in zip(systems, summaries, strict=True)]
    if flags.save_scores:
        lines = (f"{loss!r}\n" for item_losses in systems[-1][1] for loss in item_losses)
        with outputs.writing() as stage:
            stage.write(flags.save_scores, "".join(lines).encode())
    report = summaries[0] | {"systems": results}
    write_output(json.dumps(report, indent=2) + "\n" if flags.json else _table(results))


def _losses(choice: ModelChoice, items: Sequence[ContrastiveItem]) -> list[list[float]]:
    with choice.open() as model, progress_bar("Scoring, %", 100) as bar:
        from dempt_jax.evaluation.candidates import candidate_losses

        return candidate_losses(model, items, lambda done: bar(100 * done))


def _table(results: Sequence[dict[str, Any]]) -> str:
    """Returns a table of accuracies, with a column for each system and a row for each group."""

    def cell(summary: dict[str, Any]) -> str:
        test = f" (p {format_p(summary['p_value'], '= ')})" if "p_value" in summary else ""
        return f"{summary['accuracy']:.1f}{test}"

    groups = {"all": results}
    for name, values in results[0]["breakdowns"].items():
        groups |= {f"{name} {v}": [r["breakdowns"][name][v] for r in results] for v in values}
    rows = [[label, str(row[0]["examples"]), *map(cell, row)] for label, row in groups.items()]
    return plain_table([["Accuracy, %", "Examples", *(r["name"] for r in results)], *rows])
