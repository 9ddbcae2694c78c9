"""Products with a frozen matrix, by the native kernels if it is packed, and else by XLA."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int, Num

from dempt_jax.models.kernels.native.packed import Packed


@struct.dataclass
class Matrix:
    """A frozen matrix: an array, or one layer of a packed stack, which is read in place."""

    weights: Num[Array, "m n"] | Packed
    layer: Int[Array, ""] | int = 0


@functools.partial(jax.custom_vjp, nondiff_argnums=(2, 3))
def product(
    x: Float[Array, "*tokens inputs"], matrix: Matrix, axis: int, dtype: Any
) -> Float[Array, "*tokens outputs"]:
    """Multiplies `x` with the matrix along its `axis`, giving `dtype`. Only `x` gets a gradient."""
    weights = matrix.weights
    if isinstance(weights, Packed):
        return weights.multiply(x, matrix.layer, transposed=axis == 1).astype(dtype)
    if weights.dtype == jnp.int8 and jax.default_backend() == "cpu":
        # Widening is several times as fast in a loop of its own as inside the product.
        weights = jax.lax.optimization_barrier(weights.astype(x.dtype))
    dimensions = ((x.ndim - 1,), (axis,)), ((), ())
    return jax.lax.dot_general(x, weights, dimensions, preferred_element_type=dtype)


def _forward(x: Array, matrix: Matrix, axis: int, dtype: Any) -> tuple[Array, Any]:
    return product(x, matrix, axis, dtype), (matrix, jnp.zeros(0, x.dtype))


def _backward(axis: int, _: Any, residuals: Any, cotangent: Array) -> tuple[Array, None]:
    matrix, like = residuals
    return product(cotangent.astype(like.dtype), matrix, 1 - axis, like.dtype), None


product.defvjp(_forward, _backward)
