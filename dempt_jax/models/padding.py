"""Pads arrays, and applies a function to their slots a chunk at a time."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array


def pad_axes(x: Array, multiple: int, *axes: int) -> Array:
    """Pads the end of each of the `axes` with zeros, up to a multiple of `multiple`."""
    return jnp.pad(x, [(0, -n % multiple if i in axes else 0) for i, n in enumerate(x.shape)])


def map_chunks(
    function: Callable[[Any, Array], Any], states: Any, labels: Array, count: int
) -> Any:
    """Applies `function` to `count` chunks of the states and labels, and joins the results.

    The states and the results may be pytrees of arrays `[rows, slots, ...]`. Only the slots are
    split. The rows stay whole, because they are sharded.
    """
    rows, slots = labels.shape

    def split(x: Array) -> Array:
        return pad_axes(x, count, 1).reshape(rows, count, -1, *x.shape[2:]).swapaxes(0, 1)

    results = jax.lax.map(lambda chunk: function(*chunk), jax.tree.map(split, (states, labels)))
    return jax.tree.map(
        lambda x: x.swapaxes(0, 1).reshape(rows, -1, *x.shape[3:])[:, :slots], results
    )
