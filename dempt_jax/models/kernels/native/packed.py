"""A stack of packed matrices, and the native product with one of them."""

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int, Int8

from dempt_jax.models.kernels.native.packing import PANEL


@struct.dataclass
class Packed:
    """Each layer's matrix as `packing.pack` lays it out, without its multiplier."""

    weights: Int8[Array, "layers panels lines 16 4"]
    scales: Int8[Array, "layers panels groups 16"]
    #: The numbers of inputs and outputs.
    shape: tuple[int, int] = struct.field(pytree_node=False)
    #: The instruction set that multiplies it, of `library.INSTRUCTION_SETS`.
    instructions: str = struct.field(pytree_node=False)

    def multiply(
        self,
        x: Float[Array, "rows inputs"],
        layer: Int[Array, ""] | int = 0,
        transposed: bool = False,
        rounds_inputs: bool = False,
    ) -> Float[Array, "rows outputs"]:
        """Multiplies with a layer's matrix or its transpose, giving float32.

        Each group of inputs is scaled and rounded: to 8 bits on the way into an int4 matrix, or
        if `rounds_inputs` and that is faster, and else to 16.
        """
        result = jax.ShapeDtypeStruct((len(x), self.shape[0 if transposed else 1]), jnp.float32)
        return jax.ffi.ffi_call("dempt_product", result, vmap_method="sequential")(
            x.astype(jnp.float32),
            self.weights,
            self.scales,
            jnp.int32(layer),
            instructions=self.instructions,
            transposed=transposed,
            rounds_inputs=rounds_inputs,
        )

    def columns(self, outputs: Int[Array, "*outputs"]) -> Int8[Array, "*outputs inputs"]:
        """Returns these outputs' weights in a lone int8 matrix, as an embedding's look-up does."""
        quads = jnp.asarray(self.weights)[0, outputs // PANEL, :, outputs % PANEL]
        return quads.reshape(*outputs.shape, -1)[..., : self.shape[0]]
