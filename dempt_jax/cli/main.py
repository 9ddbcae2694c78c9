"""Runs the command that `dempt NAME ...` names.

Each command is a module of this package. Its docstring is its summary in `--help`, and its
`main(parser, arguments)` adds its flags to the parser, parses the arguments and does the work.
"""

import functools
import importlib
import sys
from typing import NoReturn

from dempt_jax.cli.command import Parser, run

COMMANDS = (
    "align", "prepare", "train", "decode", "sync", "score", "evaluate", "contrastive", "analyze",
    "assess", "experiment", "install", "plan", "export", "serve",
)  # fmt: skip


def main(arguments: list[str] | None = None) -> int:
    """Runs the command that the first argument names, or lists all. Returns the exit status."""
    name, *rest = (sys.argv[1:] if arguments is None else arguments) or [""]
    if name in COMMANDS:
        module = importlib.import_module(f"{__package__}.{name}")
        return run(functools.partial(module.main, Parser(name, module.__doc__)), rest)
    wants_help = name in ("-h", "--help")
    lines = [f"  {c:13}{importlib.import_module(f'{__package__}.{c}').__doc__}" for c in COMMANDS]
    heading = f"error: unknown command {name!r}\n" if name and not wants_help else ""
    usage = f"{heading}usage: dempt COMMAND [--help] ..."
    print(usage, *lines, sep="\n", file=sys.stdout if wants_help else sys.stderr)
    return 0 if wants_help else 2


def run_and_exit(name: str) -> NoReturn:
    """Runs the command with this process's arguments, for `python -m dempt_jax.NAME`."""
    sys.exit(main([name, *sys.argv[1:]]))
