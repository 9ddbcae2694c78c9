"""Train an adapter on parallel documents. The same command again resumes."""

import sys
from pathlib import Path

from dempt_jax.command import Parser, emit, run, section
from dempt_jax.config.loading import config_name, load_config
from dempt_jax.file_flags import add_file_flags, given_options
from dempt_jax.files import as_path
from dempt_jax.parallel.job import joined
from dempt_jax.training.allocation import keep_step_memory


def main(arguments: list[str]) -> None:
    parser = Parser("train", __doc__)
    parser.add_config_flags(arguments)
    parser.add_argument(
        "--workdir", type=as_path, metavar="DIR", help="for all results (default: runs/CONFIG_NAME)"
    )
    add_file_flags(parser)
    flags = parser.parse_args(arguments)
    reading = {f"data.{key}": value for key, value in given_options(flags).items()}
    reading |= {"data.train.document_ids": flags.document_ids} if flags.document_ids else {}
    config = load_config(flags.config, section(flags, "config") | reading)
    workdir = flags.workdir or Path("runs", config_name(flags.config))

    with joined() as leader:
        from dempt_jax.training.loop import train
        from dempt_jax.training.validation import describe_scores

        keep_step_memory()
        kept = train(config, workdir)
    if kept is None or not leader:
        return
    lines = [
        f"source       {source}\ntranslation  {translation}\nreference    {reference}\n"
        for source, translation, reference in kept.samples
    ]
    summary = f"The model of step {kept.step} is in {workdir / 'model'}"
    if kept.scores:
        summary += f": {describe_scores(kept.scores)}"
    emit("\n".join([*lines, f"{summary}.\n"]))


if __name__ == "__main__":
    sys.exit(run(main, sys.argv[1:]))
