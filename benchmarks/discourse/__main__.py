"""Trains and scores the systems of configs/discourse.py, one at a time, and compares them.

    DEMPT_DATA=/path/to/data python -m benchmarks.discourse tune dempt
    DEMPT_DATA=/path/to/data python -m benchmarks.discourse run dempt --splits valid test
    python -m benchmarks.discourse table --against dempt

Each sentence's scores go into `scores/`, so the table needs neither the data nor a model.
"""

import argparse
from pathlib import Path

from benchmarks.discourse import runs, scores
from dempt_jax.text.plain_table import plain_table


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.discourse",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("action", choices=["tune", "run", "table"])
    parser.add_argument("systems", nargs="*", help=f"variants, or {' or '.join(runs.UNTRAINED)}")
    parser.add_argument("--splits", nargs="+", choices=["valid", "test"], default=["test"])
    parser.add_argument(
        "--against", help="the table's baseline: it shows the systems that share its sentences"
    )
    parser.add_argument("--workdir", type=Path, default=Path("runs/discourse"))
    flags = parser.parse_args()
    for system in flags.systems:
        if flags.action == "tune":
            print(system, runs.tune(system, flags.workdir), flush=True)
        elif flags.action == "run":
            runs.run(system, flags.splits, flags.workdir)
    for split in flags.splits if flags.action != "tune" else ():
        scored = scores.scored(split)
        for name in filter(None, (flags.against, *flags.systems)):
            if name not in scored:
                parser.error(f"{name} has no {split} scores. These do: {', '.join(scored)}.")
        if flags.action == "table" and flags.systems:
            scored = {name: scored[name] for name in (*flags.systems, flags.against) if name}
        baseline = flags.against or next(iter(flags.systems or scored))
        print(f"{split}:\n{plain_table(scores.table(scored, baseline))}")


if __name__ == "__main__":
    main()
