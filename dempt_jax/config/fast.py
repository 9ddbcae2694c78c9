"""What `--fast` stands for: the approximations whose cost in quality was measured to be small.

`docs/performance.md` has the measurements.
"""

from typing import Any

#: Keys of `DecodeConfig`.
FAST_SEARCH: dict[str, Any] = {"prune": 0.8, "shortlist": 32}

#: Keys of a training config. A system gets those that it has.
FAST_TRAINING: dict[str, Any] = {
    "context.policy": "disjoint",
    "prompt.context_gradient": False,
    "heads.mixture": "logits",
}
