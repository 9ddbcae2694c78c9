"""Train an adapter on parallel documents. The same command again resumes."""

from pathlib import Path

from dempt_jax.cli.command import Parser, given_fields, in_job, section, write_output
from dempt_jax.cli.file_flags import add_file_flags
from dempt_jax.config.fast import FAST_TRAINING
from dempt_jax.config.loading import config_name, keys_set_with_system
from dempt_jax.config.schema import FileOptions
from dempt_jax.files import as_path, explain_errors
from dempt_jax.training.allocation import keep_step_memory
from dempt_jax.training.config import fast_keys, load_config


def main(parser: Parser, arguments: list[str]) -> None:
    parser.add_config_flags(arguments)
    parser.add_argument(
        "--workdir", type=as_path, metavar="DIR", help="for all results (default: runs/CONFIG_NAME)"
    )
    meaning = ", ".join(f"{key}={value}" for key, value in FAST_TRAINING.items())
    parser.add_argument("--fast", action="store_true", help=f"approximate: sets {meaning}")
    meaning = "the keys serve several systems, so one that reads no context may ignore its size"
    parser.add_argument("--shared-config", action="store_true", help=meaning)
    add_file_flags(parser)
    flags = parser.parse_args(arguments)
    file_keys = {f"data.{key}": value for key, value in given_fields(FileOptions, flags).items()}
    file_keys |= {"data.train.document_ids": flags.document_ids} if flags.document_ids else {}
    overrides = section(flags, "config") | file_keys
    config = load_config(flags.config, overrides)
    if flags.fast:
        config = load_config(flags.config, fast_keys(config) | overrides)
    workdir = flags.workdir or Path("runs", config_name(flags.config))

    with in_job() as leader:
        from dempt_jax.systems.rules import refuse_unused_context
        from dempt_jax.training.loop import train
        from dempt_jax.training.validation import describe_scores
        from dempt_jax.training.workdir import has_results

        with explain_errors("use the work folder", workdir):
            is_new = not has_results(workdir)  # A run that has begun goes on as it did.
        if is_new and not flags.shared_config:
            refuse_unused_context(config, keys_set_with_system(flags.config, overrides))
        keep_step_memory()
        trained = train(config, workdir)
    if trained is None or not leader:
        return
    best, gain = trained
    lines = [
        f"source       {source}\ntranslation  {translation}\nreference    {reference}\n"
        for source, translation, reference in best.samples
    ]
    lines += [gain.describe()] if gain else []
    summary = f"The model of step {best.step} is in {workdir / 'model'}"
    if best.scores:
        summary += f": {describe_scores(best.scores)}"
    write_output("\n".join([*lines, f"{summary}.\n"]))
