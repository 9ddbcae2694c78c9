"""Train, decode and compare a grid of systems. The same command again goes on."""

import sys
from pathlib import Path

from dempt_jax.command import Parser, run, section
from dempt_jax.experiments.grid import read_grid


def main(arguments: list[str]) -> None:
    parser = Parser("experiment", __doc__)
    parser.add_argument("--config", required=True, metavar="FILE")
    parser.add_argument("--data", type=Path)
    parser.add_argument("--workdir", type=Path)
    parser.add_overrides(arguments)
    flags = parser.parse_args(arguments)
    from dempt_jax.experiments.running import run_grid

    run_grid(read_grid(flags.config, flags.data), section(flags, "config"), flags.workdir)


if __name__ == "__main__":
    sys.exit(run(main, sys.argv[1:]))
