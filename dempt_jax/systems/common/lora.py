"""LoRA updates of a backbone's matrices: how they start, and how they are attached."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
from flax.traverse_util import flatten_dict, unflatten_dict
from jaxtyping import PRNGKeyArray

from dempt_jax.models.llm.backbone import Backbone
from dempt_jax.models.llm.linear import KERNEL, UPDATE, Update
from dempt_jax.models.source import Tree

#: A matrix's module within a layer, such as `("mlp", "up_proj")`.
ModulePath = tuple[str, str]


def new_update(key: PRNGKeyArray, layers: int, shape: tuple[int, int], rank: int) -> Update:
    """Draws the factors for a matrix of this shape in every layer. Their product is zero."""
    inputs, outputs = shape
    first = jax.random.uniform(key, (layers, inputs, rank), minval=-1) * inputs**-0.5
    return {"a": first, "b": jnp.zeros((layers, rank, outputs))}


def new_updates(key: PRNGKeyArray, backbone: Backbone, rank: int) -> Tree:
    """Draws an update for each of a layer's matrices, nested as the layer's modules are.

    The keys' own matrix gets none, so that all keys stay like those of the prompts and of C.
    """
    layer, updates = flatten_dict(backbone.weights[backbone.decoder.stack_name]), {}
    matrices = sorted(path[:-1] for path in layer if path[-1] == KERNEL and path[-2] != "k_proj")
    for number, path in enumerate(matrices):
        shape = layer[*path, KERNEL].shape[-2:]
        own = jax.random.fold_in(key, number)
        updates[path] = new_update(own, backbone.architecture.layers, shape, rank)
    return unflatten_dict(updates)


def by_module(updates: Tree) -> dict[ModulePath, Update]:
    """Flattens nested updates."""
    return flatten_dict(updates, is_leaf=lambda _, node: "a" in node)


def scaled(updates: Tree, factor: float) -> Tree:
    """Multiplies nested updates by a factor."""
    flat = flatten_dict(updates)
    return unflatten_dict({path: x * factor if path[-1] == "b" else x for path, x in flat.items()})


def with_updates(backbone: Backbone, updates: Mapping[ModulePath, Update]) -> Backbone:
    """Attaches the factors unmerged, so that no gradient of a whole matrix is formed."""
    stack = backbone.decoder.stack_name
    attached = {(stack, *path, UPDATE): update for path, update in updates.items()}
    return Backbone(backbone.decoder, unflatten_dict(flatten_dict(backbone.weights) | attached))
