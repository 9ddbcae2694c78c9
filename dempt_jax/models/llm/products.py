"""Products with a frozen matrix, by the native kernels if it is packed, and else by XLA."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int, Num

from dempt_jax.models.kernels.native.packed import Packed

Choices = tuple[Num[Array, "m n"], ...]


@struct.dataclass
class Matrix:
    """A frozen matrix, which is `choices[layer]`.

    XLA's CPU products cannot read a slice of a stack without copying it, which takes as long as a
    product with 32 tokens. So on a CPU the matrices that are not packed stay apart, and the one
    compiled layer branches to its own. On other devices there is only one choice.
    """

    choices: Choices | Packed
    layer: Int[Array, ""] | int = 0
    #: Whether a packed int8 matrix may round its inputs to 8 bits, rather than 16.
    rounds_inputs: bool = struct.field(pytree_node=False, default=False)


@functools.partial(jax.custom_vjp, nondiff_argnums=(2, 3))
def product(
    x: Float[Array, "*tokens inputs"], matrix: Matrix, axis: int, dtype: Any
) -> Float[Array, "*tokens outputs"]:
    """Multiplies `x` with the matrix along its `axis`, giving `dtype`. Only `x` gets a gradient."""
    choices, layer = matrix.choices, matrix.layer
    rows = x.reshape(-1, x.shape[-1]) if isinstance(choices, Packed) or len(choices) > 1 else x
    if isinstance(choices, Packed):
        y = choices.multiply(rows, layer, axis == 1, matrix.rounds_inputs).astype(dtype)
    elif choices[0].dtype != jnp.int8 or jax.default_backend() != "cpu":
        y = _dot(rows, choices, layer, axis, dtype)
    else:  # Widening is several times as fast in a loop of its own as inside the product.
        wide = jax.lax.optimization_barrier(_chosen(choices, layer).astype(x.dtype))
        y = _dot(rows, (wide,), 0, axis, dtype)
    return y.reshape(*x.shape[:-1], -1)


def _forward(x: Array, matrix: Matrix, axis: int, dtype: Any) -> tuple[Array, Any]:
    return product(x, matrix, axis, dtype), (matrix, jnp.zeros(0, x.dtype))


def _backward(axis: int, _: Any, residuals: Any, cotangent: Array) -> tuple[Array, None]:
    matrix, like = residuals
    return product(cotangent.astype(like.dtype), matrix, 1 - axis, like.dtype), None


product.defvjp(_forward, _backward)


# `jit` lets matrices of one shape share the tracing of their branches.
@functools.partial(jax.jit, static_argnums=(3, 4))
def _dot(x: Array, choices: Choices, layer: Array, axis: int, dtype: Any) -> Array:
    dimensions = ((x.ndim - 1,), (axis,)), ((), ())
    dot = functools.partial(jax.lax.dot_general, preferred_element_type=dtype)
    return _branch(lambda chosen: dot(x, chosen, dimensions), choices, layer)


@jax.jit
def _chosen(choices: Choices, layer: Array) -> Array:
    return _branch(lambda chosen: chosen, choices, layer)


def _branch(function: Callable[[Array], Array], choices: Choices, layer: Array) -> Array:
    """Calls `function` on the layer's own matrix."""
    if len(choices) == 1:
        return function(choices[0])
    return jax.lax.switch(layer, [functools.partial(function, m) for m in choices])
