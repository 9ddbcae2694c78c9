"""Packs a checkpoint's matrices for the native kernels, and caches those in integers."""

import contextlib
import hashlib
import os
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dempt_jax.errors import first_line
from dempt_jax.files import cache_folder
from dempt_jax.models.kernels.native.packing import (
    DTYPES,
    FLOATS,
    PANEL,
    Packing,
    pack,
    packed_shapes,
)
from dempt_jax.models.tensors import StoredTensor, aligned_array
from dempt_jax.reporting import log

#: Changes with `packing.pack`.
_LAYOUT_VERSION = 1
#: The cache keeps this many backbones, those that were used last.
_KEPT = 4
_ROWS_AT_ONCE = 64  # So few rows stay in a CPU's cache while they are packed.


class Stack(NamedTuple):
    """The stored matrices that become one `Packed`, and the bits of its weights."""

    tensors: Sequence[StoredTensor]
    bits: int


def packed_stacks(stacks: Mapping[str, Stack]) -> dict[str, Packing]:
    """Returns each stack packed, with a first axis of layers. Cached arrays are memory-mapped."""
    if all(stack.bits in FLOATS for stack in stacks.values()):  # That is hardly more than a copy.
        return {name: _pack(stack) for name, stack in stacks.items()}
    cache = cache_folder("packed")
    folder = cache and cache / _key(stacks)
    if folder:
        with contextlib.suppress(OSError, ValueError, EOFError):  # It is not there, or damaged.
            return _mapped(folder, stacks)
    log.info("Packing the weights for this CPU. The cache keeps them for next time.")
    packed = {name: _pack(stack) for name, stack in stacks.items()}
    if folder:
        try:
            _save(folder, packed)
        except OSError as error:
            log.warning(f"The packed weights are not cached in {cache} ({first_line(error)}).")
    return packed


def _key(stacks: Mapping[str, Stack]) -> str:
    """Identifies the stored weights by their files. A sample could miss that one was tuned."""
    files = {tensor.path for stack in stacks.values() for tensor in stack.tensors}
    states = sorted((p.resolve(), p.stat().st_size, p.stat().st_mtime_ns) for p in files)
    parts = [(name, s.bits, [t.offset for t in s.tensors]) for name, s in sorted(stacks.items())]
    samples = [stack.tensors[0].sample() for stack in stacks.values()]
    return hashlib.sha256(repr((_LAYOUT_VERSION, states, parts, samples)).encode()).hexdigest()[:32]


def _pack(stack: Stack) -> Packing:
    outputs, inputs = stack.tensors[0].shape
    shapes = [(len(stack.tensors), *shape) for shape in packed_shapes(inputs, outputs, stack.bits)]
    whole = Packing(*map(aligned_array, shapes, DTYPES))

    def fill(layer: int, first: int) -> None:
        rows = slice(first, first + _ROWS_AT_ONCE)
        panels = slice(rows.start // PANEL, rows.stop // PANEL)
        part = pack(stack.tensors[layer].mapped()[rows], stack.bits)
        whole.words[layer, panels], whole.scales[layer, panels] = part.words, part.scales
        whole.multiplier[layer, rows] = part.multiplier

    layers, firsts = range(len(stack.tensors)), range(0, outputs, _ROWS_AT_ONCE)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for job in [pool.submit(fill, layer, first) for layer in layers for first in firsts]:
            job.result()
    return whole


def _mapped(folder: Path, stacks: Mapping[str, Stack]) -> dict[str, Packing]:
    os.utime(folder)
    return {
        name: Packing(*(np.load(folder / f"{name}.{f}.npy", "r") for f in Packing._fields))
        for name in stacks
    }


def _save(folder: Path, packed: Mapping[str, Packing]) -> None:
    """Writes the folder whole or not at all, after making room among the others."""
    shutil.rmtree(folder, ignore_errors=True)
    others = sorted(folder.parent.iterdir(), key=lambda other: -other.stat().st_mtime_ns)
    for unused in others[_KEPT - 1 :]:
        shutil.rmtree(unused, ignore_errors=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as stage:
        (new := Path(stage, "new")).mkdir()
        for name, packing in packed.items():
            for field, array in packing._asdict().items():
                with (new / f"{name}.{field}.npy").open("wb") as file:
                    np.save(file, array)
                    file.flush()
                    os.fsync(file.fileno())  # After a power cut, a file might else hold zeros.
        if not folder.exists():  # Another process may have been faster.
            new.rename(folder)
