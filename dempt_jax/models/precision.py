"""Keeps a float32 network's matrix products in float32 on every device.

Left to itself, XLA rounds their operands to TF32 on a recent GPU, and to bfloat16 on a TPU.
"""

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import jax
import jax.numpy as jnp

from dempt_jax.models.source import Network

P = ParamSpec("P")
R = TypeVar("R")


def in_network_precision(function: Callable[P, R]) -> Callable[P, R]:
    """Gives a function's products the precision of the `Network` that is among its arguments.

    Put it directly under `jax.jit`, so that it also covers the backward pass. A bfloat16 network
    keeps the device's fastest products, and a precision that the program has chosen in JAX's
    config is respected. The setting ends with the call, and other threads never see it.
    """

    @functools.wraps(function)
    def wrapped(*arguments: P.args, **keywords: P.kwargs) -> R:
        (network,) = (x for x in (*arguments, *keywords.values()) if isinstance(x, Network))
        if network.dtype != jnp.float32 or jax.default_matmul_precision.value:
            return function(*arguments, **keywords)
        with jax.default_matmul_precision("highest"):
            return function(*arguments, **keywords)

    return wrapped
