"""A disk cache of arrays that are computed once and then memory-mapped."""

import atexit
import contextlib
import functools
import hashlib
import json
import math
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import IO, Any

import filelock
import numpy as np

from dempt_jax.files import cache_folder, explain_errors, write_json
from dempt_jax.reporting import log

#: Increase this whenever the results of reading, tokenising, packing or `chat_skeleton` change.
_VERSION = 2

Arrays = Mapping[str, np.ndarray]


def cached(kind: str, key: Any, make: Callable[[], Iterable[Arrays]]) -> Arrays:
    """Returns the cached arrays for `key`, computing them with `make` if they are missing.

    `make` yields named chunks, and those of one name are concatenated. The `repr` of `key` must
    cover all that they depend on. If several processes ask at once, only one does the work.
    """
    name = f"{kind}-{hashlib.sha256(repr((_VERSION, key)).encode()).hexdigest()[:32]}"
    folder = (cache_folder("data") or _temporary_folder()) / name
    with (
        explain_errors("write", folder, "Make room, or name another folder in DEMPT_CACHE."),
        filelock.FileLock(folder.with_suffix(".lock")),
    ):
        with contextlib.suppress(OSError, ValueError):  # The entry is absent or damaged.
            return _read(folder)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        _write(folder, make())
        return _read(folder)


def _write(folder: Path, chunks: Iterable[Arrays]) -> None:
    index: dict[str, tuple[str, list[int]]] = {}
    files: dict[str, IO[bytes]] = {}
    with contextlib.ExitStack() as stack:
        for chunk in chunks:
            for name, array in chunk.items():
                if name not in files:
                    files[name] = stack.enter_context((folder / name).open("wb"))
                    index[name] = array.dtype.str, [0, *array.shape[1:]]
                files[name].write(array.astype(index[name][0], copy=False).tobytes())
                index[name][1][0] += len(array)
        for file in files.values():
            file.flush()
            os.fsync(file.fileno())
    write_json(folder / "index.json", index)


def _read(folder: Path) -> Arrays:
    return {
        name: np.asarray(np.memmap(folder / name, dtype, "r", shape=tuple(shape)))
        if math.prod(shape)
        else np.empty(shape, dtype)
        for name, (dtype, shape) in json.loads((folder / "index.json").read_bytes()).items()
    }


@functools.cache
def _temporary_folder() -> Path:
    log.warning("There is no place for a cache. Name one in DEMPT_CACHE to start faster next time.")
    folder = tempfile.mkdtemp(prefix="dempt-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)
