"""The one table that says how arrays are split over the mesh."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import jax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

#: For each logical axis, the mesh axes that split it.
RULES = {
    "rows": ("data", "fsdp"),
    # A layer's matrices are gathered along `fsdp` while it runs, and never along `tensor`.
    "width": ("fsdp",),
    "heads": ("tensor",),
    "mlp": ("tensor",),
    # The embedding and the LM head can outweigh several layers, so they are never gathered. The
    # rows of a batch travel to them instead.
    "vocab": ("fsdp", "tensor"),
    "vocab_rows": ("data",),
    # The last two axes of a trainable tensor, and of its optimiser state.
    "adapter_in": ("fsdp",),
    "adapter_out": ("tensor",),
}

Axis = str | None


def parts(sizes: Mapping[str, int], axis: str) -> int:
    """Counts the parts into which a mesh of these sizes splits a logical axis."""
    return math.prod(sizes[name] for name in RULES[axis])


def sharding(mesh: Mesh, shape: Sequence[int], *axes: Axis) -> NamedSharding:
    """Returns the sharding of an array whose first dimensions have these logical `axes`.

    A mesh axis that does not divide a dimension is not used for it.
    """
    spec = []
    for size, axis in zip(shape, axes, strict=False):
        used = []
        for name in RULES[axis] if axis else ():
            if mesh.shape[name] > 1 and size % mesh.shape[name] == 0:
                size //= mesh.shape[name]
                used.append(name)
        spec.append(tuple(used) or None)
    while spec and spec[-1] is None:
        spec.pop()
    return NamedSharding(mesh, PartitionSpec(*spec))


def replicated(mesh: Mesh) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec())


def constrain(mesh: Mesh | None, tree: Any, *axes: Axis) -> Any:
    """Inside `jit`, shards each array along the logical `axes`. Without any, it replicates."""
    if mesh is None or mesh.size == 1:
        return tree
    shardings = jax.tree.map(lambda x: sharding(mesh, x.shape, *axes), tree)
    return jax.lax.with_sharding_constraint(tree, shardings)


def trainable_shardings(mesh: Mesh, tree: Any) -> Any:
    """Splits the last two axes of each trainable tensor, or of its optimiser state."""

    def split(x: Any) -> NamedSharding:
        axes = [*[None] * x.ndim, "adapter_in", "adapter_out"]
        return sharding(mesh, x.shape, *axes[2:])

    return jax.tree.map(split, tree)
