"""Writes a run's metrics to `metrics.jsonl` and to TensorBoard event files."""

import json
import struct
import time
from collections.abc import Mapping
from pathlib import Path

from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.record_writer import masked_crc32c
from tensorboardX.summary import scalar

from dempt_jax.files import GrowingFile


class MetricsLog:
    """Logs the steps after `step`. It drops what a stopped run logged beyond that checkpoint."""

    def __init__(self, workdir: Path, step: int) -> None:
        path = workdir / "metrics.jsonl"
        lines = path.read_bytes().splitlines(keepends=True) if path.exists() else []
        kept = [x for x in lines if x.endswith(b"\n") and json.loads(x)["step"] <= step]
        self._lines = GrowingFile(path, b"".join(kept))

        # Not `SummaryWriter`: its thread would die unnoticed on a full disk, and block the run.
        (workdir / "tensorboard").mkdir(exist_ok=True)
        start = SessionLog(status=SessionLog.START)
        self._events = GrowingFile(
            workdir / "tensorboard" / f"events.out.tfevents.{int(time.time())}.{step}",
            _event(0, file_version="brain.Event:2") + _event(step + 1, session_log=start),
        )

    def write(self, step: int, metrics: Mapping[str, float]) -> None:
        self._lines.append(f"{json.dumps({'step': step, **metrics})}\n".encode())
        self._events.append(b"".join(_event(step, summary=scalar(*m)) for m in metrics.items()))

    def flush(self) -> None:
        self._lines.flush()
        self._events.flush()


def _event(step: int, **content: object) -> bytes:
    """Encodes an event as a TFRecord: the length and then the content, each with its checksum."""
    event = Event(wall_time=time.time(), step=step, **content).SerializeToString()
    parts = struct.pack("<Q", len(event)), event
    return b"".join(part + struct.pack("<I", masked_crc32c(part)) for part in parts)
