"""Print the log-probability of each given translation, as JSON lines."""

import json

from dempt_jax.cli.command import Parser, in_job, write_output
from dempt_jax.cli.file_flags import add_parallel_flags
from dempt_jax.cli.model_flags import ModelChoice, add_model_flags
from dempt_jax.formats.corpus import read_parallel
from dempt_jax.reporting import progress_bar

#: The fields of a score that are printed without `--details`.
_BRIEF = ("document", "sentence", "logprob", "tokens")


def main(parser: Parser, arguments: list[str]) -> None:
    add_model_flags(parser)
    add_parallel_flags(parser)
    parser.add_argument(
        "--details", action="store_true", help="add token ids and each token's log-probability"
    )
    flags = parser.parse_args(arguments)
    choice = ModelChoice(flags, flags.model)
    sources, targets = read_parallel(flags.source, flags.target, choice.side)

    with in_job() as leader, choice.open() as model:
        from dempt_jax.decoding.scoring import score_documents

        with progress_bar("Scoring", sum(map(len, sources))) as bar:
            scores = score_documents(model, sources, targets, bar)
    records = (vars(s) if flags.details else {k: getattr(s, k) for k in _BRIEF} for s in scores)
    if leader:
        write_output("".join(f"{json.dumps(record)}\n" for record in records))
