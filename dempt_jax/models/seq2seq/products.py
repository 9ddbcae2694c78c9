"""The encoder-decoder's matrices: arrays while they are trained, and packed for a search."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from dempt_jax.models.kernels.native.packed import Packed, is_packed
from dempt_jax.models.kernels.native.packing import pack
from dempt_jax.models.source import Tree

Inputs = Float[Array, "*tokens inputs"]
Outputs = Float[Array, "*tokens outputs"]
Matrix = Float[Array, "inputs outputs"]


@jax.custom_vjp
def product(x: Inputs, matrix: Matrix) -> Outputs:
    """Multiplies, with a weight gradient that takes XLA's fast path on a CPU."""
    return x @ matrix


def _backward(residuals: tuple[Inputs, Matrix], cotangent: Outputs) -> tuple[Inputs, Matrix]:
    x, matrix = residuals
    rows, errors = x.reshape(-1, x.shape[-1]), cotangent.reshape(-1, cotangent.shape[-1])
    # XLA's fast path needs the summed axis last in the left operand. The barriers keep it from
    # folding the transposition back into the product.
    barrier = jax.lax.optimization_barrier if jax.default_backend() == "cpu" else lambda x: x
    return cotangent @ matrix.T, barrier(jnp.matmul(barrier(rows.T), errors))


product.defvjp(lambda x, matrix: (x @ matrix, (x, matrix)), _backward)


def matrix_parameter(
    module: nn.Module, name: str, initialiser: nn.initializers.Initializer, shape: tuple[int, int]
) -> Array | Packed:
    """Declares a module's matrix, in whose place the weights may have a packed one."""
    given: Any = module.get_variable("params", name)
    return given if is_packed(given) else module.param(name, initialiser, shape)


class Dense(nn.Module):
    """A linear layer with Glorot's initialisation, whose variance is scaled by `gain`."""

    features: int
    dtype: Any
    gain: float = 1.0
    use_bias: bool = True

    @nn.compact
    def __call__(self, x: Inputs) -> Outputs:
        initialiser = nn.initializers.variance_scaling(self.gain, "fan_avg", "uniform")
        kernel = matrix_parameter(self, "kernel", initialiser, (x.shape[-1], self.features))
        shape = (self.features,)
        bias = self.param("bias", nn.initializers.zeros, shape) if self.use_bias else jnp.zeros(())
        if isinstance(kernel, Packed):
            return (kernel.multiply(x) + bias).astype(self.dtype)
        return product(x.astype(self.dtype), kernel.astype(self.dtype)) + bias.astype(self.dtype)


def packed_weights(weights: Tree, bits: int, instructions: str) -> Tree:
    """Packs the linear layers' matrices, the embedding and the LM head, unless they are packed."""

    def packed(path: jax.tree_util.KeyPath, weight: Array | Packed) -> Array | Packed:
        name = jax.tree_util.keystr(path[-1:], simple=True)
        if is_packed(weight) or name not in ("kernel", "shared", "lm_head"):
            return weight
        # The embedding and the LM head have their outputs first, and lose too much in 4 bits.
        matrix = np.asarray(weight).T if name == "kernel" else np.asarray(weight)
        packing = pack(matrix, bits if name == "kernel" else max(bits, 8))
        return Packed.of(packing, matrix.T.shape, instructions)

    return jax.tree.map_with_path(packed, weights, is_leaf=is_packed)
