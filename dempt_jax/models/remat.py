"""Rematerialisation policies, which say what a layer keeps for the backward pass.

`docs/configuration.md` compares them.
"""

from collections.abc import Callable

from jax import checkpoint_policies as policies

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
