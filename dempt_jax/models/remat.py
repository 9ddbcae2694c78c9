"""Rematerialisation policies, which say what a layer keeps for the backward pass.

`docs/configuration.md` compares them.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
from jax import checkpoint_policies as policies

T = TypeVar("T")

#: The name under which attention kernels mark their results, so that a policy can keep them.
ATTENTION_OUTPUT = "attention"

#: The setting `none` has no policy here, because it keeps all that autodiff asks for.
POLICIES: dict[str, Callable[..., bool]] = {
    "elementwise": policies.save_from_both_policies(
        policies.dots_with_no_batch_dims_saveable, policies.save_only_these_names(ATTENTION_OUTPUT)
    ),
    "products": policies.save_only_these_names(ATTENTION_OUTPUT),
    "full": policies.nothing_saveable,
}


def recomputed(function: Callable[..., T], *arguments: Any) -> T:
    """Calls a cheap elementwise function, and keeps only its arguments for the backward pass.

    A policy for the whole layer would do the same, but it marks what it keeps with an operation
    that XLA cannot vectorise on a CPU, which makes the loops that read it several times slower.
    """
    return jax.checkpoint(function, prevent_cse=False)(*arguments)
