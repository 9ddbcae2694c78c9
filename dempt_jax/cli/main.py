"""Finds the command that `dempt NAME ...` names, and runs it."""

import importlib
import sys
from typing import NoReturn

from dempt_jax.cli.command import run

COMMANDS = (
    "prepare", "train", "decode", "score", "evaluate", "contrastive", "analyze", "assess",
    "experiment", "install", "plan", "export",
)  # fmt: skip


def main(arguments: list[str] | None = None) -> int:
    name, *rest = (sys.argv[1:] if arguments is None else arguments) or [""]
    if name in COMMANDS:
        return run(importlib.import_module(f"dempt_jax.cli.{name}").main, rest)
    asked = name in ("-h", "--help")
    lines = [f"  {c:13}{importlib.import_module(f'{__package__}.{c}').__doc__}" for c in COMMANDS]
    heading = f"error: unknown command {name!r}\n" if name and not asked else ""
    usage = f"{heading}usage: dempt COMMAND [--help] ..."
    print(usage, *lines, sep="\n", file=sys.stdout if asked else sys.stderr)
    return 0 if asked else 2


def run_and_exit(name: str) -> NoReturn:
    sys.exit(main([name, *sys.argv[1:]]))
