"""Makes a backbone's weights on the devices, so that a 7B model needs neither disk nor download."""

import contextlib
import functools
from collections.abc import Iterator
from unittest import mock

import jax
import jax.numpy as jnp
from jax.sharding import Mesh

from benchmarks.speed.random_backbone import SCALE
from dempt_jax.config.schema import BackboneIdentity
from dempt_jax.models.kernels.choice import choose_kernel
from dempt_jax.models.llm.architecture import Architecture
from dempt_jax.models.llm.backbone import Backbone
from dempt_jax.models.llm.loading import abstract_backbone
from dempt_jax.models.llm.source import FrozenLlm


@contextlib.contextmanager
def weights_made_on_device() -> Iterator[None]:
    """Gives random weights to every language model that is loaded, instead of reading any."""

    def load(source: FrozenLlm, dtype: str, mesh: Mesh) -> tuple[Backbone, BackboneIdentity]:
        identity = BackboneIdentity(source.snapshot.name, None, "random")
        return random_backbone(source.architecture, dtype, mesh), identity

    with mock.patch.object(FrozenLlm, "load", load):
        yield


def random_backbone(architecture: Architecture, dtype: str, mesh: Mesh) -> Backbone:
    """Returns a Llama with normal matrices and norms of 1, and the kernel that loading chooses."""
    abstract = abstract_backbone(architecture, dtype, mesh)
    kernel = choose_kernel(
        architecture, abstract.decoder.alibi, abstract.dtype, mesh.local_devices[0]
    )

    @functools.cache
    def maker(leaf: jax.ShapeDtypeStruct) -> jax.stages.Wrapped:
        def make(seed: int) -> jax.Array:
            if (
                leaf.size <= architecture.layers * architecture.width
            ):  # Only the norms are so small.
                return jnp.ones(leaf.shape, leaf.dtype)
            return (SCALE * jax.random.normal(jax.random.key(seed), leaf.shape)).astype(leaf.dtype)

        return jax.jit(make, out_shardings=leaf.sharding)

    leaves, structure = jax.tree.flatten(abstract.configured(kernel=kernel))
    return structure.unflatten([maker(leaf)(seed) for seed, leaf in enumerate(leaves)])
