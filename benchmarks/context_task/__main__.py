"""Prints, for each system, the percentage of context-dependent words that it gets right."""

import json
import sys
import time
from pathlib import Path

from dempt_jax.cli.command import Parser, run, section
from dempt_jax.training.allocation import keep_step_memory

#: The config keys that all systems on a frozen LLM share.
KEYS = {
    "context.policy": "shared",
    "prompt.length": 32,
    "prompt.transfer_width": 64,
    "heads.width": 64,
    "train.steps": 100,
    "train.batch_tokens": 320,
    "train.learning_rate": 2e-3,
    "train.checkpoint_every": 50,
    "decode.beam": 1,
}
#: DeMPT's target does not attend to the context, so it needs more steps to learn to pass the
#: earlier noun on through the source or the context head.
LONGER = {"dempt+target": {"train.steps": 200}}


def main(arguments: list[str]) -> None:
    keep_step_memory()
    from benchmarks.context_task.generator import generate
    from benchmarks.context_task.measures import FROM_SCRATCH, ROWS, nouns, pronouns, trained

    rows = {name: KEYS | keys | LONGER.get(name, {}) for name, keys in ROWS.items()} | FROM_SCRATCH
    parser = Parser("", __doc__)
    parser.prog = "python -m benchmarks.context_task"
    parser.add_argument("--systems", nargs="+", default=list(rows), choices=list(rows))
    parser.add_argument("--set", default="test", choices=["valid", "test"])
    parser.add_argument("--documents", type=int, default=120, help="in that set")
    parser.add_argument("--workdir", type=Path, default=Path("runs/context_task"))
    parser.add_overrides(arguments)
    flags = parser.parse_args(arguments)

    sets = generate(seed=0, train=2000, held_out=120)
    stories = sets[flags.set][: flags.documents]
    for name in flags.systems:
        started, keys = (
            time.monotonic(),
            rows[name] | section(flags, "config"),
        )
        translator = trained(sets["train"], keys, flags.workdir / name)
        row = {"system": name, "training_seconds": round(time.monotonic() - started)}
        row |= {"pronouns": pronouns(translator, stories), "nouns": nouns(translator, stories)}
        if name == "dempt":
            row["pronouns_with_random_context"] = pronouns(translator, stories, context="random")
        print(json.dumps(row), flush=True)


if __name__ == "__main__":
    sys.exit(run(main, sys.argv[1:]))
