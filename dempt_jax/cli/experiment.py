"""Train, decode and compare a grid of systems. The same command again resumes."""

from pathlib import Path

import filelock

from dempt_jax.cli.analyze import ANALYSES
from dempt_jax.cli.command import Parser, section, split_list, write_output
from dempt_jax.cli.file_flags import add_style_flags
from dempt_jax.errors import DemptError
from dempt_jax.evaluation.comparison import METRICS, Comparison
from dempt_jax.evaluation.result_tables import render
from dempt_jax.experiments.grid import read_grid
from dempt_jax.experiments.report.page import page
from dempt_jax.experiments.steps import Runner
from dempt_jax.files import explain_errors, in_bucket
from dempt_jax.reporting import log


def main(parser: Parser, arguments: list[str]) -> None:
    parser.epilog = "--config.KEY=VALUE sets a key for all systems that do not set it themselves."
    parser.add_argument("--config", required=True, metavar="FILE", help="an experiment file")
    parser.add_argument("--data", type=Path, metavar="DIR", help="holds a folder for each pair")
    parser.add_argument(
        "--pairs", nargs="+", default=(), metavar="fr-en", help="instead of its own"
    )
    parser.add_argument("--workdir", metavar="DIR", help="default: runs/ and the file's name")
    parser.add_argument("--check", action="store_true", help="only check, and list the cells")
    parser.add_argument("--report-only", action="store_true", help="of what is finished")
    parser.add_overwrite_flag()
    add_style_flags(parser)
    parser.add_overrides(arguments)
    flags = parser.parse_args(arguments)
    if flags.workdir and in_bucket(flags.workdir):
        raise DemptError("An experiment's --workdir must be on a disk, not in a bucket.")
    grid, overrides = read_grid(flags.config, flags.data, flags.pairs), section(flags, "config")
    split_list(grid.analyses, "analysis", ANALYSES)
    metrics = split_list(grid.metrics, "metric", METRICS)
    for pair in grid.pairs:
        Comparison(metrics, pair.target_lang).check(has_source=True)
    workdir = Path(flags.workdir or Path("runs", Path(flags.config).stem)).expanduser()

    from dempt_jax.experiments import figures, results
    from dempt_jax.experiments.commands import Commands
    from dempt_jax.experiments.running import Experiment

    sets = results.contrastive_sets(grid)
    experiment = Experiment(grid, Commands(grid.base, workdir), Runner(idle=flags.report_only))
    with explain_errors("write in", workdir):
        cells = experiment.cells(overrides)
    if flags.check:
        experiment.check_backbones(cells)
        write_output("".join(f"{cell.pair.name}  {cell.name}\n" for cell in cells))
        return
    with filelock.FileLock(lock := workdir / ".results"):  # Other processes may be finishing.
        outputs = results.plan_outputs(experiment, cells, flags.overwrite)
    outcomes = experiment.run(cells)
    scores = results.gather(experiment, outcomes, sets)
    plots, documents = figures.plots(grid, outcomes, scores["systems"]), figures.documents(outcomes)
    report = page(grid.title, scores, list(documents), list(plots))
    with filelock.FileLock(lock):
        results.save(outputs, scores, report, outcomes)
    write_output(render(scores, flags.style))
    log.info(f"The report is {workdir / results.REPORT}.")
    if (count := len(scores["failures"])) and not flags.report_only:
        raise DemptError(f"{count} step(s) failed. The same command again tries only those.")
