"""Measures the memory of devices, and how much of it arrays take."""

import math
from typing import Any

import jax
from jax.sharding import Mesh

from dempt_jax.parallel.kinds import Device


def device_of(mesh: Mesh) -> Device:
    """Describes the mesh's devices, with their memory rounded down to a multiple of 256 MiB.

    Rounding gives every host the same figure, so that all compile the same programs.
    """
    device = mesh.local_devices[0]
    stats = {} if device.platform == "cpu" else device.memory_stats() or {}
    limit = stats.get("bytes_limit")
    return Device(device.platform, limit and limit >> 28 << 28)


def bytes_on_a_device(tree: Any) -> int:
    """Counts the bytes that one device holds of a tree of arrays, or of shapes with shardings."""
    return sum(
        math.prod(x.sharding.shard_shape(x.shape)) * x.dtype.itemsize for x in jax.tree.leaves(tree)
    )


def is_out_of_memory(error: BaseException) -> bool:
    text = str(error)
    return isinstance(error, MemoryError) or "RESOURCE_EXHAUSTED" in text or "Out of memory" in text
