"""A matrix product whose weight gradient takes XLA's fast path on a CPU."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

Inputs = Float[Array, "*tokens inputs"]
Outputs = Float[Array, "*tokens outputs"]
Matrix = Float[Array, "inputs outputs"]


@jax.custom_vjp
def product(x: Inputs, matrix: Matrix) -> Outputs:
    return x @ matrix


def _backward(residuals: tuple[Inputs, Matrix], cotangent: Outputs) -> tuple[Inputs, Matrix]:
    x, matrix = residuals
    rows, errors = x.reshape(-1, x.shape[-1]), cotangent.reshape(-1, cotangent.shape[-1])
    # XLA's fast path needs the summed axis last in the left operand. The barriers keep it from
    # folding the transposition back into the product.
    barrier = jax.lax.optimization_barrier if jax.default_backend() == "cpu" else lambda x: x
    return cotangent @ matrix.T, barrier(jnp.matmul(barrier(rows.T), errors))


product.defvjp(lambda x, matrix: (x @ matrix, (x, matrix)), _backward)


def dot_general(x: Inputs, matrix: Matrix, *_: Any, **__: Any) -> Outputs:
    """Adapts `product` to the `dot_general` argument of `flax.linen.Dense`."""
    return product(x, matrix)
