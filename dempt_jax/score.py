"""Print the log-probability of each given translation, as JSON lines."""

import json
import sys

from dempt_jax.command import Parser, emit, run
from dempt_jax.corpus.parallel import read_parallel
from dempt_jax.file_flags import add_file_flags
from dempt_jax.model_flags import add_model_flags, model_options, model_side, open_translator
from dempt_jax.terminal import progress_bar

_BRIEF = ("document", "sentence", "logprob", "tokens")


def main(arguments: list[str]) -> None:
    parser = Parser("score", __doc__)
    add_model_flags(parser)
    parser.add_argument("--source", required=True, metavar="FILE", help="source documents")
    parser.add_argument("--target", metavar="FILE", help="their translations, unless it has them")
    parser.add_argument(
        "--details", action="store_true", help="add token ids and each token's log-probability"
    )
    add_file_flags(parser)
    flags = parser.parse_args(arguments)
    options = model_options(flags)
    sources, targets = read_parallel(flags.source, flags.target, model_side(flags))

    with (
        open_translator(flags, options) as (translator, leader),
        progress_bar("Scoring", sum(map(len, sources))) as bar,
    ):
        scores = translator.score(sources, targets, progress=bar, **options)
    records = (vars(s) if flags.details else {k: getattr(s, k) for k in _BRIEF} for s in scores)
    if leader:
        emit("".join(f"{json.dumps(record)}\n" for record in records))


if __name__ == "__main__":
    sys.exit(run(main, sys.argv[1:]))
