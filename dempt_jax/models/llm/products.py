"""Products with a frozen matrix, which may be int8 and may be one of a list of layers' matrices."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int, Num

from dempt_jax.models.llm import vnni

#: With up to this many tokens, an int8 product is faster in integers even without VNNI.
FEW_TOKENS = 16


@struct.dataclass
class Matrix:
    """A frozen matrix, which is `choices[layer]`.

    XLA's CPU products cannot read a slice of a stack without copying it, which takes as long as a
    product with 32 tokens. So on a CPU the layers' matrices stay apart, and the one compiled layer
    branches to its own. On other devices there is only one choice.
    """

    choices: tuple[Num[Array, "m n"], ...]
    layer: Int[Array, ""] | None = None
    #: Whether inputs are rounded to 8 bits for an int8 matrix, which is not exact.
    rounds_inputs: bool = struct.field(pytree_node=False, default=False)


@functools.partial(jax.custom_vjp, nondiff_argnums=(2, 3))
def product(
    x: Float[Array, "*tokens inputs"], matrix: Matrix, axis: int, dtype: Any
) -> Float[Array, "*tokens outputs"]:
    """Multiplies `x` with the matrix along its `axis`, giving `dtype`. Only `x` gets a gradient."""
    rows = x.reshape(-1, x.shape[-1]) if len(matrix.choices) > 1 else x
    if matrix.choices[0].dtype != jnp.int8 or jax.default_backend() != "cpu":
        y = _dot(rows, matrix, axis, dtype)
    elif matrix.rounds_inputs or vnni.available() or math.prod(x.shape[:-1]) <= FEW_TOKENS:
        y = _integer_product(rows, matrix, axis).astype(dtype)
    else:  # Widening is several times as fast in a loop of its own as inside the product.
        wide = jax.lax.optimization_barrier(_chosen(matrix).astype(x.dtype))
        y = _dot(rows, Matrix((wide,)), axis, dtype)
    return y.reshape(*x.shape[:-1], -1)


def _forward(x: Array, matrix: Matrix, axis: int, dtype: Any) -> tuple[Array, Any]:
    return product(x, matrix, axis, dtype), (matrix, jnp.zeros(0, x.dtype))


def _backward(axis: int, _: Any, residuals: Any, cotangent: Array) -> tuple[Array, None]:
    matrix, like = residuals
    return product(cotangent.astype(like.dtype), matrix, 1 - axis, like.dtype), None


product.defvjp(_forward, _backward)


def _integer_product(
    x: Float[Array, "*tokens inputs"], matrix: Matrix, axis: int
) -> Float[Array, "*tokens outputs"]:
    """Multiplies in int8 with int32 sums, after scaling each token to the range of int8.

    Unless the matrix `rounds_inputs`, what the rounding lost goes through the product as a second
    int8 token. That makes 16 bits, and a few large channels then cost the others no precision.
    """
    x = x.astype(jnp.float32)
    step = jnp.maximum(jnp.abs(x).max(-1, keepdims=True), 1e-30) / 127
    high = jnp.rint(x / step)
    # Without VNNI a lone token gets its second one too, as XLA has no fast product for one.
    if matrix.rounds_inputs and (math.prod(x.shape[:-1]) > 1 or vnni.available()):
        return _byte_dot(high, matrix, axis) * step
    sums = _byte_dot(jnp.stack([high, jnp.rint((x / step - high) * 254)]), matrix, axis)
    return (sums[0] + sums[1] / 254) * step


def _byte_dot(
    x: Float[Array, "*tokens inputs"], matrix: Matrix, axis: int
) -> Int[Array, "*tokens outputs"]:
    """Multiplies whole numbers from -127 to 127 with an int8 matrix."""
    if not vnni.available():
        return _dot(x.astype(jnp.int8), matrix, axis, jnp.int32)
    # Adding 128 makes them unsigned. A further token of zeros shows what that adds to each sum.
    rows = jnp.pad(x.reshape(-1, x.shape[-1]), [(0, 1), (0, 0)])
    sums = _dot((rows + 128).astype(jnp.uint8), matrix, axis, jnp.int32)
    return (sums[:-1] - sums[-1]).reshape(*x.shape[:-1], -1)


# `jit` lets matrices of one shape share the tracing of their branches.
@functools.partial(jax.jit, static_argnums=(2, 3))
def _dot(x: Array, matrix: Matrix, axis: int, dtype: Any) -> Array:
    if x.dtype == jnp.uint8:
        return _branch(functools.partial(vnni.unsigned_dot, x, axis=axis), matrix)
    dimensions = ((x.ndim - 1,), (axis,)), ((), ())
    dot = functools.partial(jax.lax.dot_general, preferred_element_type=dtype)
    return _branch(lambda chosen: dot(x, chosen, dimensions), matrix)


@jax.jit
def _chosen(matrix: Matrix) -> Array:
    return _branch(lambda chosen: chosen, matrix)


def _branch(function: Callable[[Array], Array], matrix: Matrix) -> Array:
    """Calls `function` on the layer's own matrix."""
    if len(matrix.choices) == 1:
        return function(matrix.choices[0])
    return jax.lax.switch(matrix.layer, [functools.partial(function, m) for m in matrix.choices])
