"""Notices when a local backbone changes under an experiment, so that its steps run again."""

import contextlib
import hashlib
import json
from collections.abc import Iterator
from pathlib import Path

import filelock
import numpy as np

from dempt_jax.data.cache import cached
from dempt_jax.errors import DemptError
from dempt_jax.files import explain_errors, make_folder, write_json
from dempt_jax.models.hub import backbone_files
from dempt_jax.systems import SYSTEMS
from dempt_jax.training.workdir import weights_digest

#: In the work folder: the digest that each local backbone had when it was first used.
_RECORD = "backbones.json"


def changed_digest(workdir: Path, name: str | None) -> str | None:
    """Returns a local backbone's digest, unless it is still the one that the work folder first had.

    Steps on that first backbone are known by its name alone, as are those on a model of the Hub.
    """
    if not name or not (folder := Path(name).expanduser()).is_dir():
        return None
    files = b"".join(path.name.encode() + _file_digest(path) for path in backbone_files(folder))
    digest, record = hashlib.sha256(files).hexdigest(), workdir / _RECORD
    make_folder(workdir)
    with explain_errors("use", record), filelock.FileLock(workdir / ".backbones"):
        first = json.loads(record.read_bytes()) if record.exists() else {}
        if name not in first:
            first[name] = digest if all(_runs_agree(workdir, name)) else None
            write_json(record, first)
    return None if first[name] == digest else digest


def _file_digest(path: Path) -> bytes:
    """Returns a file's SHA-256, which is cached while its size and its times stay."""

    def compute() -> Iterator[dict[str, np.ndarray]]:
        with explain_errors("read", path), path.open("rb") as file:
            yield {"sha256": np.frombuffer(hashlib.file_digest(file, "sha256").digest(), np.uint8)}

    status = path.stat()
    key = str(path.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return cached("digest", key, compute)["sha256"].tobytes()


def _runs_agree(workdir: Path, name: str) -> Iterator[bool]:
    """Yields whether a run in a folder that has no record yet was trained on today's weights."""
    for path in workdir.glob("runs/*/run.json"):
        with contextlib.suppress(DemptError, KeyError, ValueError):
            run = json.loads(path.read_bytes())
            if run["config"]["backbone.name"] == name:
                fingerprint = SYSTEMS[run["config"]["system"]].source.fingerprint(name)
                yield run["digests"]["backbone.name"] == weights_digest(fingerprint)
                return
