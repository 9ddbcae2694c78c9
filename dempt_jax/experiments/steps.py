"""Runs each command once, in a subprocess, with a log and a record that it finished."""

import hashlib
import json
import re
import shlex
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock

from dempt_jax.errors import DemptError
from dempt_jax.files import write_json
from dempt_jax.reporting import log


class StepError(DemptError):
    """A step failed or has not run. For a failure, the message has its cause and its log's path."""


class BusyError(Exception):
    """Another process is running the step."""


@dataclass(frozen=True)
class Step:
    """One run of a `dempt` command.

    Its `folder` is named after all that its result depends on, so a stale result is never reused.
    """

    folder: Path
    #: A command of this package, and its flags.
    arguments: Sequence[str]
    #: The file that the command makes. What it prints goes to the file `output` in the folder.
    product: Path

    @property
    def seconds(self) -> float:
        """How long the step's last run took, without any earlier runs that it resumed."""
        return json.loads((self.folder / "done.json").read_bytes())["seconds"]

    @property
    def done(self) -> bool:
        return (self.folder / "done.json").exists() and self.product.exists()


def folder_for(parent: Path, label: str, identity: Any) -> Path:
    """Returns the folder that is named after the `label` and a hash of the `identity`."""
    digest = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()
    return parent / f"{file_name(label)}-{digest[:10]}"


def file_name(label: str) -> str:
    """Makes a label safe to use as a file name."""
    return re.sub(r"[^\w.=+-]+", "_", label).lstrip(".")[:100]


class Runner:
    """Runs steps, and does not retry one that failed.

    If `idle`, it starts none. If another process is running a step, it raises `BusyError`, unless
    it is to `wait`.
    """

    def __init__(self, idle: bool = False, wait: bool = False) -> None:
        self._wait, self._idle = wait, idle
        self._failures: dict[Path, StepError] = {}

    def run(self, step: Step, title: str) -> Step:
        """Runs the step unless it is done, and returns it. Raises `StepError` if it fails."""
        if step.folder in self._failures:
            raise self._failures[step.folder]
        if step.done:
            return step
        if self._idle:
            raise StepError("not finished")
        step.folder.mkdir(parents=True, exist_ok=True)
        try:
            with filelock.FileLock(step.folder / ".step", blocking=self._wait):
                if not step.done:
                    self._start(step, title)
        except filelock.Timeout:
            raise BusyError from None
        return step

    def _start(self, step: Step, title: str) -> None:
        path, started = step.folder / "log.txt", time.monotonic()
        log.info(f"{title}: {step.arguments[0]} (log: {path})")
        with path.open("ab") as messages, (step.folder / "output").open("wb") as output:
            messages.write(f"$ dempt {shlex.join(step.arguments)}\n".encode(errors="replace"))
            messages.flush()
            status = subprocess.call(
                [sys.executable, "-m", "dempt_jax", *step.arguments],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=messages,
            )
        if status == 130:
            raise KeyboardInterrupt
        if status or not step.product.exists():
            last = path.read_text("utf-8", "replace").strip().rpartition("\n")[2]
            killed = f"it was killed by signal {-status}."
            cause = killed if status < 0 else last.removeprefix("error: ")
            error = StepError(f"{step.arguments[0]} failed: {cause} ({path})")
            log.warning(f"{title}: {error}")
            self._failures[step.folder] = error
            raise error
        record = {"seconds": round(time.monotonic() - started, 1)}
        write_json(step.folder / "done.json", record)
