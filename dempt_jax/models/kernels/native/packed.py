"""A stack of packed matrices, and the native product with one of them."""

import math
from dataclasses import replace
from typing import Any, Self, TypeVar

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int, Int8, Int32

from dempt_jax.models.kernels.native.packing import FLOATS, HADAMARD, PANEL, Packing, padded

T = TypeVar("T")


@struct.dataclass
class Packed:
    """Each layer's matrix, as `packing.pack` lays it out."""

    words: Int32[Array, "layers panels lines 16"]
    scales: Int8[Array, "layers panels groups 16"]
    multiplier: Float[Array, "layers outputs"]
    #: The numbers of inputs and outputs.
    shape: tuple[int, int] = struct.field(pytree_node=False)
    #: The instruction set that multiplies it, of `library.INSTRUCTION_SETS`.
    instructions: str = struct.field(pytree_node=False)
    #: Whether a product with int8 rounds its inputs to 8 bits if that is faster, or keeps 16.
    rounds_inputs: bool = struct.field(pytree_node=False, default=True)

    @classmethod
    def of(cls, packing: Packing, shape: tuple[int, int], instructions: str) -> Self:
        """Makes a stack of one matrix."""
        words, scales, multiplier = (jnp.asarray(array[None]) for array in packing)
        return cls(words, scales, multiplier, shape, instructions)

    @property
    def bits(self) -> int:
        """The bits of one weight."""
        return 32 * self.words.shape[2] // padded(self.shape[0])

    @property
    def size(self) -> int:
        """The number of weights in all layers."""
        return self.words.shape[0] * math.prod(self.shape)

    def multiply(
        self,
        x: Float[Array, "*rows inputs"],
        layer: Int[Array, ""] | int = 0,
        transposed: bool = False,
    ) -> Float[Array, "*rows outputs"]:
        """Multiplies with a layer's matrix or its transpose, giving float32."""
        multiplier = 1 if self.bits in FLOATS else jnp.asarray(self.multiplier)[layer]
        rows = x.reshape(-1, x.shape[-1]).astype(jnp.float32)
        inputs, outputs = self.shape
        result = jax.ShapeDtypeStruct((len(rows), padded(inputs) if transposed else outputs), "f4")
        y = jax.ffi.ffi_call("dempt_product", result, vmap_method="sequential")(
            rows * multiplier if transposed else rows,
            self.words,
            self.scales,
            jnp.int32(layer),
            instructions=self.instructions,
            bits=self.bits,
            transposed=transposed,
            rounds_inputs=self.rounds_inputs,
        )
        return (y[:, :inputs] if transposed else y * multiplier).reshape(*x.shape[:-1], -1)

    def columns(self, outputs: Int[Array, "*outputs"]) -> Float[Array, "*outputs inputs"]:
        """Returns these outputs' weights in float32, as an embedding does. It is not for int4."""
        words = jnp.asarray(self.words)[0, outputs // PANEL, :, outputs % PANEL]
        weights = jax.lax.bitcast_convert_type(words, FLOATS.get(self.bits, jnp.int8))
        weights = weights.astype(jnp.float32).reshape(outputs.size, -1)
        if self.bits == 8:
            weights = (weights.reshape(-1, len(HADAMARD)) @ HADAMARD).reshape(weights.shape)
            weights *= self.multiplier[0, outputs.reshape(-1, 1)]
        return weights[:, : self.shape[0]].reshape(*outputs.shape, -1)


def is_packed(node: Any) -> bool:
    return isinstance(node, Packed)


def with_wide_inputs(tree: T) -> T:
    """Lets every packed int8 matrix in the tree keep 16 bits of its inputs."""
    return jax.tree.map(
        lambda x: replace(x, rounds_inputs=False) if is_packed(x) else x, tree, is_leaf=is_packed
    )
