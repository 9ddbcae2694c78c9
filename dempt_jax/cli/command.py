"""What all commands share: flags, error reporting and output. It imports no JAX."""

import argparse
import contextlib
import functools
import logging
import os
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import fields
from typing import Any, NoReturn, TypeVar

from dempt_jax.cli.terminal import MessageHandler, show_progress, silence
from dempt_jax.config.parsing import build
from dempt_jax.errors import DemptError
from dempt_jax.files import cache_folder
from dempt_jax.parallel.startup import join_job, may_span_machines
from dempt_jax.reporting import DISPLAY, log

T = TypeVar("T")

#: Keywords for `add_argument`: the flag takes several values, and may be repeated.
SEVERAL: dict[str, Any] = {"nargs": "+", "action": "extend"}


class ExitStatus(Exception):
    """Ends a command that has said all it has to say, with a status other than 0."""

    def __init__(self, status: int) -> None:
        self.status = status


class Parser(argparse.ArgumentParser):
    """An argument parser that raises `DemptError` for a bad flag, instead of exiting."""

    def __init__(self, name: str, description: str | None) -> None:
        super().__init__(prog=f"dempt {name}", description=description, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        raise DemptError(f"{message}. See `{self.prog} --help`.")

    def add_config_flags(self, arguments: list[str]) -> None:
        """Adds `--config`, and the `--config.KEY` overrides that are among the `arguments`."""
        from dempt_jax.config.presets import PRESETS

        self.epilog = "--config.KEY=VALUE overrides a key, as in --config.train.steps=100."
        self.add_argument(
            "--config",
            required=True,
            metavar="FILE_OR_PRESET",
            help=f"a Python file with get_config(), or one of: {', '.join(PRESETS)}",
        )
        self.add_overrides(arguments)

    def add_overwrite_flag(self) -> None:
        meaning = "also replace inputs, review stores, and a folder's files that were changed"
        self.add_argument("--overwrite", action="store_true", help=meaning)

    def add_overrides(self, arguments: list[str]) -> None:
        """Accepts each `--config.KEY` among the `arguments`. Loading the config checks the keys."""
        for flag in {a.partition("=")[0] for a in arguments if a.startswith("--config.")}:
            self.add_argument(flag, dest=flag[2:], help=argparse.SUPPRESS)


def add_field_flags(
    parser: argparse._ActionsContainer,
    cls: type,
    helps: Mapping[str, tuple[str, str]],
    prefix: str = "",
) -> None:
    """Adds flags for fields of the dataclass `cls`, whose values `from_flags` reads and checks.

    `helps` has each field's metavar and help text, in which `{default}` is the field's default.
    With the `prefix` `comet_`, the field `gpus` gets the flag `--comet-gpus`. A `BOOL` flag
    without a value is true.
    """
    for name, (metavar, text) in helps.items():
        flag = f"--{prefix}{name}".replace("_", "-")
        meaning = text.format(default=getattr(cls, name))
        bare: dict[str, Any] = {"nargs": "?", "const": True} if metavar == "BOOL" else {}
        parser.add_argument(flag, metavar=metavar, help=meaning, **bare)


def given_fields(cls: type, flags: argparse.Namespace, prefix: str = "") -> dict[str, Any]:
    """Returns the unchecked values that the user's flags give to fields of the dataclass `cls`."""
    values = {field.name: getattr(flags, prefix + field.name, None) for field in fields(cls)}
    return {name: value for name, value in values.items() if value is not None}


def from_flags(cls: type[T], flags: argparse.Namespace, prefix: str = "") -> T:
    """Builds the dataclass `cls` from the flags for its fields, and refuses bad values."""
    return build(cls, given_fields(cls, flags, prefix))


def section(flags: argparse.Namespace, name: str) -> dict[str, Any]:
    """Returns the values of the flags `--NAME.KEY`, by key."""
    prefix = f"{name}."
    return {k.removeprefix(prefix): v for k, v in vars(flags).items() if k.startswith(prefix)}


def split_list(values: Iterable[str], what: str = "", known: Collection[str] = ()) -> list[str]:
    """Splits a flag's values at commas, in lower case and without duplicates.

    If `known` is given, any other item is refused as an unknown `what`.
    """
    items = dict.fromkeys(item.strip().lower() for value in values for item in value.split(","))
    for item in items if known else ():
        if item not in known:
            raise DemptError(f"Unknown {what} {item!r}. Choose from: {', '.join(known)}.")
    return list(items)


def run(command: Callable[[list[str]], None], arguments: list[str]) -> int:
    """Runs a command and returns its exit status. Bad input ends with one message and status 2."""
    handler, level, propagate = MessageHandler(), log.level, log.propagate
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    _report_failed_saves_once()
    _enable_compilation_cache()
    display = DISPLAY.set(show_progress)
    try:
        command(arguments)
    except ExitStatus as end:
        return end.status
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
    """Joins a multi-host job, if any, and yields whether this process leads. Others are muted."""
    with join_job() as leader:
        if not leader:
            silence()
        yield leader


def _enable_compilation_cache() -> None:
    """Turns on JAX's persistent compilation cache, unless the user has chosen a folder for it.

    It has no effect once JAX is imported, or if there is no writable cache folder.
    """
    # Only process 0 writes the cache, and XLA divides autotuning among a job's GPU processes. If
    # process 0 found a program on its own disk, the others would wait for its share in vain.
    if may_span_machines(os.environ):
        return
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
    previous_hook = sys.unraisablehook

    def hook(unraisable: Any) -> None:
        if str(unraisable.exc_value) != "Event loop is closed":
            previous_hook(unraisable)

    sys.unraisablehook = hook


def write_output(text: str) -> None:
    """Writes a result to standard output as UTF-8, whatever the locale."""
    sys.stdout.buffer.write(output_bytes(text))
    sys.stdout.buffer.flush()


def output_bytes(text: str) -> bytes:
    """Encodes a result, in which a file's name may have bytes that are not UTF-8."""
    return text.encode(errors="surrogateescape")
