"""Holds the device's fused attention, in bfloat16, to NumPy's in float32."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from benchmarks.accelerator.job import Figures, Job, require_within
from dempt_jax.models.kernels.choice import FUSED
from dempt_jax.models.kernels.fused import cudnn_attention
from dempt_jax.models.kernels.operands import MASKED, AttentionPattern, Kernel

Queries = Float[np.ndarray, "batch queries heads head_dim"]
Keys = Float[np.ndarray, "batch kv_heads keys head_dim"]

#: Of the norm of the output and of each gradient. Rounding to bfloat16 alone gives 0.002.
_TOLERANCE = 0.02
_ROWS, _PREFIX, _PADDING = 2, 67, 5


class Case(NamedTuple):
    """The attention of one family of backbones."""

    heads: int
    kv_heads: int
    head_dim: int
    alibi: bool


_CASES = {
    "Llama 2": Case(heads=32, kv_heads=32, head_dim=128, alibi=False),
    "SmolLM2": Case(heads=9, kv_heads=3, head_dim=64, alibi=False),
    "BLOOM": Case(heads=32, kv_heads=32, head_dim=128, alibi=True),
}


class Operands(NamedTuple):
    """A kernel's inputs, and the gradient that reaches its output."""

    query: Queries
    key: Keys
    value: Keys
    cotangent: Queries


def check(job: Job) -> Figures:
    """Compares the output and the gradients. A CPU runs cuDNN's operands through plain XLA."""
    kernel = FUSED.get(jax.default_backend(), functools.partial(cudnn_attention, portable=True))
    errors = {}
    for name, case in _CASES.items():
        operands, pattern = _packed_rows(case, queries=37 if job.tiny else 301)
        found, expected = _on_device(kernel, operands, pattern), _in_numpy(operands, pattern)
        # Padding may give any finite output. A product, unlike a selection, keeps its NaNs.
        found[0] *= pattern.visible.any(-1)[..., None, None]
        labels = "output", "query gradient", "key gradient", "value gradient"
        for label, ours, truth in zip(labels, found, expected, strict=True):
            errors[f"{name}, {label}"] = float(np.linalg.norm(ours - truth) / np.linalg.norm(truth))
    return require_within(errors, _TOLERANCE)


def _packed_rows(case: Case, queries: int) -> tuple[Operands, AttentionPattern]:
    """Makes rows of several sequences after a prefix, which end in padding that sees no key."""
    rng, keys = np.random.default_rng(0), _PREFIX + queries

    def normal(*shape: int) -> Float[np.ndarray, "... head_dim"]:
        values = rng.normal(size=(_ROWS, *shape, case.head_dim)) * case.head_dim**-0.25
        return values.astype(jnp.bfloat16).astype(np.float32)

    sequences = (rng.random((_ROWS, queries)) < 0.02).cumsum(1)
    own = (sequences[:, :, None] == sequences[:, None]) & np.tri(queries, dtype=bool)
    visible = np.concatenate([rng.random((_ROWS, queries, _PREFIX)) < 0.5, own], 2)
    visible[:, -_PADDING:] = False
    operands = Operands(
        query=normal(queries, case.heads),
        key=normal(case.kv_heads, keys),
        value=normal(case.kv_heads, keys),
        cotangent=normal(queries, case.heads) * visible.any(-1)[..., None, None],
    )
    positions = np.tile(np.arange(keys, dtype=np.int32), (_ROWS, 1))
    slopes = 0.5 ** np.linspace(0.25, 8, case.heads, dtype=np.float32) if case.alibi else None
    return operands, AttentionPattern(visible, positions, slopes)


def _on_device(kernel: Kernel, operands: Operands, pattern: AttentionPattern) -> list[np.ndarray]:
    @jax.jit
    def both_passes(x: Operands, pattern: AttentionPattern) -> list[jax.Array]:
        output, pull = jax.vjp(lambda q, k, v: kernel(q, k, v, pattern), x.query, x.key, x.value)
        return [output, *pull(x.cotangent)]

    rounded = jax.tree.map(lambda x: x.astype(jnp.bfloat16), operands)
    return [np.array(x, np.float32) for x in both_passes(rounded, pattern)]


def _in_numpy(operands: Operands, pattern: AttentionPattern) -> list[np.ndarray]:
    """Returns the output, which is 0 for padding, and the gradients of query, key and value."""
    query, cotangent = operands.query.swapaxes(1, 2), operands.cotangent.swapaxes(1, 2)
    group = query.shape[1] // operands.key.shape[1]
    key, value = operands.key.repeat(group, 1), operands.value.repeat(group, 1)
    scores, visible = query @ key.mT, pattern.visible[:, None]
    if pattern.slopes is not None:
        scores += pattern.slopes[:, None, None] * pattern.distances()[:, None]
    scores = np.where(visible, scores, MASKED)
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    weights *= visible / weights.sum(-1, keepdims=True)
    to_weights = cotangent @ value.mT
    to_scores = weights * (to_weights - (weights * to_weights).sum(-1, keepdims=True))

    def sum_groups(x: Float[np.ndarray, "batch heads keys head_dim"]) -> Keys:
        return x.reshape(_ROWS, -1, group, *x.shape[2:]).sum(2)

    return [
        (weights @ value).swapaxes(1, 2),
        (to_scores @ key).swapaxes(1, 2),
        sum_groups(to_scores.mT @ query),
        sum_groups(weights.mT @ cotangent),
    ]
