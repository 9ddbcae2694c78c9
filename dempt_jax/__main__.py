"""`dempt NAME ...`, the same as `python -m dempt_jax.NAME ...`."""

import importlib
import sys

from dempt_jax.command import run

COMMANDS = (
    *("prepare", "train", "decode", "score", "evaluate", "contrastive", "analyze", "assess"),
    *("experiment", "install", "plan", "export"),
)


def main(arguments: list[str] | None = None) -> int:
    name, *rest = (sys.argv[1:] if arguments is None else arguments) or [""]
    if name in COMMANDS:
        return run(importlib.import_module(f"dempt_jax.{name}").main, rest)
    asked = name in ("-h", "--help")
    lines = [f"  {c:13}{importlib.import_module(f'dempt_jax.{c}').__doc__}" for c in COMMANDS]
    heading = f"error: unknown command {name!r}\n" if name and not asked else ""
    usage = f"{heading}usage: dempt COMMAND [--help] ..."
    print(usage, *lines, sep="\n", file=sys.stdout if asked else sys.stderr)
    return 0 if asked else 2


if __name__ == "__main__":
    sys.exit(main())
