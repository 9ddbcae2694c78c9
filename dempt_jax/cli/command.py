"""What all commands share: flags, error reporting and output. It imports no JAX."""

import argparse
import contextlib
import functools
import logging
import os
import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from typing import Any, NoReturn

from dempt_jax.cli.terminal import MessageHandler, show_progress, silence
from dempt_jax.errors import DemptError
from dempt_jax.files import cache_folder, write_whole
from dempt_jax.parallel.startup import join_job
from dempt_jax.progress import DISPLAY


class Parser(argparse.ArgumentParser):
    def __init__(self, name: str, description: str | None) -> None:
        super().__init__(prog=f"dempt {name}", description=description, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        raise DemptError(f"{message}. See `{self.prog} --help`.")

    def add_config_flags(self, arguments: list[str]) -> None:
        """`--config`, and those overrides that are among the `arguments`."""
        from dempt_jax.config.presets import PRESETS

        self.epilog = "--config.KEY=VALUE overrides a key, as in --config.train.steps=100."
        self.add_argument(
            "--config",
            required=True,
            metavar="FILE_OR_PRESET",
            help=f"a Python file with get_config(), or one of: {', '.join(PRESETS)}",
        )
        self.add_overrides(arguments)

    def add_overrides(self, arguments: list[str]) -> None:
        for flag in {a.partition("=")[0] for a in arguments if a.startswith("--config.")}:
            self.add_argument(flag, dest=flag[2:], help=argparse.SUPPRESS)


def section(flags: argparse.Namespace, name: str) -> dict[str, Any]:
    """The values of the flags `--name.KEY`, by key."""
    prefix = f"{name}."
    return {k.removeprefix(prefix): v for k, v in vars(flags).items() if k.startswith(prefix)}


def split_list(values: Iterable[str], what: str = "", known: Collection[str] = ()) -> list[str]:
    """The items of a flag, with spaces or commas between them, each once."""
    items = dict.fromkeys(item.strip().lower() for value in values for item in value.split(","))
    for item in items if known else ():
        if item not in known:
            raise DemptError(f"Unknown {what} {item!r}. Choose from: {', '.join(known)}.")
    return list(items)


def run(command: Callable[[list[str]], None], arguments: list[str]) -> int:
    """Runs a command and gives its exit status. Bad input ends with one message and status 2."""
    log, handler = logging.getLogger("dempt_jax"), MessageHandler()
    level, propagate = log.level, log.propagate
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    _report_failed_saves_once()
    keep_compilations()
    display = DISPLAY.set(show_progress)
    try:
        command(arguments)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes at exit.
        return 141
    except (DemptError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    finally:
        DISPLAY.reset(display)
        log.removeHandler(handler)
        log.setLevel(level)
        log.propagate = propagate
    return 0


@contextlib.contextmanager
def in_job() -> Iterator[bool]:
    """Joins the job's other processes, and tells whether this one leads. The others go silent."""
    with join_job() as leader:
        if not leader:
            silence()
        yield leader


def keep_compilations() -> None:
    """Turns JAX's persistent compilation cache on, if JAX is not yet imported and it can be."""
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ and (folder := cache_folder("compiled")):
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
        os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(1 << 30))


@functools.cache
def _report_failed_saves_once() -> None:
    """Silences the tracebacks that come with a failed checkpoint, beside the error we report.

    Orbax logs one, and asyncio one for each further write that failed. Each write still under way
    raises one when it finds its event loop closed.
    """
    for name in ("absl", "asyncio"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    usual = sys.unraisablehook

    def hook(unraisable: Any) -> None:
        if str(unraisable.exc_value) != "Event loop is closed":
            usual(unraisable)

    sys.unraisablehook = hook


def write_output(text: str, path: Path | None = None) -> None:
    """Writes a result as UTF-8, whatever the locale, to a file or to standard output."""
    content = text.encode(errors="surrogateescape")
    if path is None:
        sys.stdout.buffer.write(content)
        sys.stdout.buffer.flush()
    else:
        write_whole(path, content)
