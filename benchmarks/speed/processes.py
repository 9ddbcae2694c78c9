"""Gives each contestant a process, so that none shares memory, threads or a device with another."""

import importlib
import multiprocessing
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any

from benchmarks.speed.workload import Rounds, Workload

_RSS_UNIT = 1 if sys.platform == "darwin" else 1024
_rounds: list[Rounds] = []


def new_process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def call(entry: str, *arguments: Any, **options: Any) -> Any:
    """Calls the `module.function` that `entry` names, so only this process imports the module."""
    module, function = entry.split(".")
    return getattr(importlib.import_module(f"{__package__}.{module}"), function)(
        *arguments, **options
    )


def next_round(entry: str, workload: Workload, options: Mapping[str, Any]) -> dict[str, Any]:
    """Runs a round in the contestant's own process. The first call also starts its entry."""
    if not _rounds:
        _rounds.append(call(entry, workload, **options))
    figures = next(_rounds[0])
    return {"peak": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * _RSS_UNIT, **figures}


def run_program(command: Sequence[Any], **environment: str) -> tuple[str, float, int]:
    """Runs a program, and returns all its output, its seconds and its peak resident bytes."""
    started = time.perf_counter()
    with tempfile.TemporaryFile() as file:
        process = subprocess.Popen(
            [*map(str, command)], stdout=file, stderr=file, env=os.environ | environment
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - started, status
        file.seek(0)
        output = file.read().decode(errors="replace")
    if status:
        raise RuntimeError(f"{command[0]} failed:\n{output[-2000:]}")
    return output, seconds, usage.ru_maxrss * _RSS_UNIT
