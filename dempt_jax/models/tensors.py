"""Reads parts of the tensors in safetensors files."""

import json
import math
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import ml_dtypes
import numpy as np
from safetensors import SafetensorError, safe_open

from dempt_jax.errors import DemptError

_DTYPES = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "BF16": ml_dtypes.bfloat16}
_RUNS, _RUN = 8, 128


class StoredTensor(NamedTuple):
    """The location, type and shape of a tensor in a safetensors file."""

    path: Path
    offset: int
    dtype: np.dtype
    shape: tuple[int, ...]

    def mapped(self) -> np.ndarray:
        """Maps the tensor into memory. Pages are read when used, and freed with the array.

        The `safetensors` reader would keep every page that it has touched until the file is closed.
        """
        mapped = np.memmap(self.path, self.dtype, mode="r", offset=self.offset, shape=self.shape)
        return np.asarray(mapped)

    def sample(self) -> bytes:
        """Reads a few evenly spaced runs of values as float32, for a fingerprint."""
        size, runs = math.prod(self.shape), []
        with self.path.open("rb") as file:
            for first in (size * i // _RUNS for i in range(_RUNS)):
                file.seek(self.offset + first * self.dtype.itemsize)
                runs.append(file.read(min(_RUN, size - first) * self.dtype.itemsize))
        return np.frombuffer(b"".join(runs), self.dtype).astype("<f4").tobytes()


def list_tensors(paths: Iterable[Path], prefix: str) -> dict[str, StoredTensor]:
    """Finds the floating-point tensors in these files, by their names without `prefix`."""
    tensors = {}
    for path in paths:
        try:
            with safe_open(path, framework="numpy") as checked, path.open("rb") as file:
                length, names = int.from_bytes(file.read(8), "little"), checked.keys()
                header = json.loads(file.read(length))
        except (OSError, SafetensorError) as error:
            raise DemptError(f"Cannot read {path} ({error}). Download it again.") from error
        for name in names:
            entry = header[name]
            if dtype := _DTYPES.get(entry["dtype"]):
                offset, shape = 8 + length + entry["data_offsets"][0], tuple(entry["shape"])
                tensor = StoredTensor(path, offset, np.dtype(dtype), shape)
                tensors[name.removeprefix(prefix)] = tensor
    return tensors


def aligned_array(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Allocates an array on a 64-byte boundary, which JAX's CPU device takes without a copy."""
    size = int(np.prod(shape)) * dtype.itemsize
    raw = np.empty(size + 64, np.uint8)
    return raw[-raw.ctypes.data % 64 :][:size].view(dtype).reshape(shape)
