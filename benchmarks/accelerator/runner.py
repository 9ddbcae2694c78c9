"""Runs each part in a process of its own, so that no crash or hang hides another part."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmarks.accelerator import worker
from benchmarks.accelerator.parts import Part

#: A part's `status` and `seconds`, and perhaps its `figures`, `warnings`, `reason` and `log`.
Outcome = dict[str, Any]

_ROOT = Path(__file__).resolve().parents[2]
_LOG = "log.txt"
_LOG_CHARACTERS = 4000
_POLL_SECONDS = 0.05


@dataclass
class _Process:
    """A part that is running."""

    part: Part
    popen: subprocess.Popen[bytes]
    started: float
    seconds: float

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.started

    def kill(self) -> None:
        """Ends the process and its children. One that is stuck in a driver is left behind."""
        with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(self.popen.pid, signal.SIGKILL)
            self.popen.wait(1)


@dataclass
class Runner:
    """Runs parts, and keeps their outcomes by name."""

    folder: Path
    tiny: bool
    #: Called with a part's name as soon as its outcome is in `outcomes`.
    on_outcome: Callable[[str], None]
    peer_python: str = sys.executable
    outcomes: dict[str, Outcome] = field(default_factory=dict)

    def run(self, parts: Sequence[Part], deadline: float, jobs: int = 1) -> None:
        """Runs up to `jobs` parts at once, and none past the `deadline` of `time.monotonic`."""
        waiting, running = list(parts), []
        try:
            while waiting or running:
                ready = [p for p in waiting if p.needs is None or p.needs in self.outcomes]
                for part in ready[: jobs - len(running)]:
                    waiting.remove(part)
                    if process := self._start(part, deadline):
                        running.append(process)
                time.sleep(_POLL_SECONDS)
                for process in list(running):
                    if process.popen.poll() is not None or process.elapsed > process.seconds:
                        running.remove(process)
                        self._finish(process)
        finally:
            for process in running:
                process.kill()

    def _start(self, part: Part, deadline: float) -> _Process | None:
        """Starts the part, or records why it cannot run."""
        now, folder = time.monotonic(), self.folder / part.name
        if part.needs and self.outcomes[part.needs]["status"] != "passed":
            return self._not_run(part, f"It needs the part {part.needs}.")
        if now >= deadline:
            return self._not_run(part, "No time was left. Name it in --parts to run it alone.")
        folder.mkdir()
        request = {
            "entry": part.entry,
            "options": dict(part.options),
            "folder": str(folder),
            "tiny": self.tiny,
        }
        python = self.peer_python if part.peer else sys.executable
        with (folder / _LOG).open("wb") as log:
            popen = subprocess.Popen(
                [python, "-m", worker.__name__, json.dumps(request)],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=_ROOT,
                env=self._environment(part),
                start_new_session=True,
            )
        return _Process(part, popen, now, min(part.seconds, deadline - now))

    def _environment(self, part: Part) -> dict[str, str]:
        environment = {"CUDA_VISIBLE_DEVICES": "0", **os.environ, **part.environment}
        environment |= {"HF_HUB_OFFLINE": "1", "DEMPT_CACHE": str(self.folder / "cache")}
        # A part is a job of one process, and checks the precision that the package chooses.
        for name in ("DEMPT_COORDINATOR", "JAX_DEFAULT_MATMUL_PRECISION"):
            environment.pop(name, None)
        if part.timed:
            environment.pop("JAX_COMPILATION_CACHE_DIR", None)  # It would hide the compile times.
        else:  # Several such parts share a GPU's memory, and each may start a run several times.
            environment["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
            environment.setdefault(
                "JAX_COMPILATION_CACHE_DIR", str(self.folder / part.name / "jax")
            )
            environment.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
        return environment

    def _finish(self, process: _Process) -> None:
        folder, status = self.folder / process.part.name, process.popen.poll()
        seconds = process.elapsed
        process.kill()
        try:
            outcome = json.loads((folder / worker.OUTCOME).read_bytes())
        except (OSError, ValueError):
            if status is None:
                reason = f"It was stopped after {process.seconds:.0f} s."
                outcome = {"status": "timed out", "reason": reason}
            else:
                outcome = {"status": "failed", "reason": f"Its process ended with status {status}."}
        if outcome["status"] in ("failed", "timed out"):
            outcome["log"] = (folder / _LOG).read_text(errors="replace")[-_LOG_CHARACTERS:]
        self._record(process.part, outcome | {"seconds": round(seconds, 1)})

    def _not_run(self, part: Part, reason: str) -> None:
        self._record(part, {"status": "not run", "reason": reason, "seconds": 0.0})

    def _record(self, part: Part, outcome: Outcome) -> None:
        self.outcomes[part.name] = outcome
        self.on_outcome(part.name)
