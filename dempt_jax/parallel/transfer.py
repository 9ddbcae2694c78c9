"""Moves arrays between the hosts and a mesh. A host touches only its own part."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh

from dempt_jax.data.batch import Batch, to_batch
from dempt_jax.data.packing import Row, Shape
from dempt_jax.parallel.axes import sharding


def place_rows(
    mesh: Mesh, rows: Sequence[Row], shape: Shape, *counts: int, noise: int | None = None
) -> Batch:
    """Puts packed rows on the mesh as arrays `[*counts, slots]`, split along the last of `counts`.

    Empty rows fill the arrays up. The rows' dropout seeds count up from `noise`.
    """
    numbers = np.arange(math.prod(counts)).reshape(counts)
    split = sharding(mesh, counts, *[None] * (len(counts) - 1), "rows")
    own = np.unique([numbers[i] for i in split.addressable_devices_indices_map(counts).values()])
    local = to_batch([rows[n] for n in own if n < len(rows)], shape, len(own))
    if noise is not None:
        local = local._replace(noise=(noise + own[:, None]).astype(np.uint32))
    places = np.searchsorted(own, numbers)

    def place(x: np.ndarray) -> jax.Array:
        whole = (*counts, x.shape[1])
        return jax.make_array_from_callback(whole, split, lambda i: x[places[i[:-1]]])  # type: ignore

    return jax.tree.map(place, local)


def place(tree: Any, shardings: Any) -> Any:
    """Puts arrays that every host has on the devices."""
    return jax.tree.map(
        lambda x, s: jax.make_array_from_callback(x.shape, s, x.__getitem__), tree, shardings
    )


def fetch(tree: Any) -> Any:
    """Gathers the whole arrays on every host. Every process must call it."""

    def whole(x: Any) -> np.ndarray:
        is_spread = isinstance(x, jax.Array) and not x.is_fully_addressable
        return multihost_utils.process_allgather(x, tiled=True) if is_spread else np.asarray(x)

    return jax.tree.map(whole, tree)
