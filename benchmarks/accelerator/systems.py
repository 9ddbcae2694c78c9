"""Trains a system at a tiny size, stops and resumes it, and decodes with it."""

import contextlib
import signal
from collections.abc import Iterator, Mapping
from pathlib import Path
from unittest import mock

from benchmarks.accelerator import tiny_runs
from benchmarks.accelerator.job import Failed, Figures, Job, require_within
from dempt_jax import read_documents
from dempt_jax.config.presets import SAMPLE
from dempt_jax.models.llm.source import FrozenLlm
from dempt_jax.reporting import log
from dempt_jax.systems import SYSTEMS
from dempt_jax.training.metrics_log import MetricsLog

_STEPS, _STOP = 4, 2
#: A GPU's sums have no fixed order, so two runs differ a little.
_TOLERANCE = 2e-3


def check(job: Job, system: str) -> Figures:
    """Holds a resumed run's losses to an unbroken one's, and translates a file with its model."""
    if SYSTEMS[system].source is FrozenLlm:
        keys = tiny_runs.tiny_llm(job.folder / "backbone")
    else:
        keys = tiny_runs.ENCODER_DECODER
    keys, workdir = keys | {"system": system, "train.steps": _STEPS}, job.folder / "resumed"
    unbroken = tiny_runs.train(keys, job.folder / "unbroken")
    with _watching_steps(workdir) as steps:
        stopped = tiny_runs.train(keys, workdir)
        resumed = tiny_runs.train(keys, workdir)
    if len(stopped) != _STOP or steps != [*range(1, _STEPS + 1)]:
        raise Failed(f"The run was to stop after step {_STOP} and resume, but ran steps {steps}.")
    errors = {
        f"loss of step {ours['step']}": abs(ours["loss"] / expected["loss"] - 1)
        for ours, expected in zip(resumed, unbroken, strict=True)
    }
    figures = require_within(errors, _TOLERANCE)

    source, output = SAMPLE / "valid.fr", job.folder / "valid.en"
    with mock.patch.object(log, "disabled", True):  # So weak a model draws a warning for each line.
        # So weak a model fails every check, and a second search would double the compiling.
        files = f"--input={source}", f"--output={output}"
        tiny_runs.dempt("decode", f"--model={workdir}", *files, "--raw")
    translations = read_documents(output, format="lines", blank_lines="sentence")
    if [*map(len, translations)] != [*map(len, read_documents(source))]:
        raise Failed("The translation does not have one line for each sentence.", figures)
    return figures | {"losses": [metrics["loss"] for metrics in resumed]}


@contextlib.contextmanager
def _watching_steps(workdir: Path) -> Iterator[list[int]]:
    """Lists the steps that are run in the `workdir`, and sends SIGTERM after step `_STOP`."""
    steps, write = [], MetricsLog.write

    def watched(metrics_log: MetricsLog, step: int, metrics: Mapping[str, float]) -> None:
        write(metrics_log, step, metrics)
        if (workdir / "metrics.jsonl").exists():  # An earlier stage has another folder.
            steps.append(step)
            if step == _STOP:
                signal.raise_signal(signal.SIGTERM)

    with mock.patch.object(MetricsLog, "write", watched):
        yield steps
