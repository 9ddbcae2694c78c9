"""Measures the memory of devices, and how much of it arrays take."""

import contextlib
import math
import re
from collections.abc import Iterator
from typing import Any

import jax
from jax.sharding import Mesh

from dempt_jax.errors import DemptError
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
    leaves = jax.tree.leaves(tree)
    return sum(math.prod(x.sharding.shard_shape(x.shape)) * x.dtype.itemsize for x in leaves)


@contextlib.contextmanager
def explain_out_of_memory(advice: str) -> Iterator[None]:
    """Turns a device's out-of-memory error into a `DemptError` with this advice."""
    try:
        yield
    except Exception as error:
        if isinstance(error, MemoryError) or re.search(
            "RESOURCE_EXHAUSTED|Out of memory", str(error)
        ):
            raise DemptError(f"A device ran out of memory. {advice}") from error
        raise
