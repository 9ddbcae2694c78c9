"""Log-probabilities under a weighted mixture of predictions from the frozen LM head."""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from dempt_jax.models.llm.linear import EmbeddingTable, project
from dempt_jax.parallel.axes import constrain, parts

States = Float[Array, "rows slots parts width"]
Labels = Int[Array, "rows slots"]
PerLabel = Float[Array, "rows slots"]

_CHUNK = 64  # Slots of each row whose logits exist at one time.
_PIECE = 2048


def probabilities(
    states: States, weights: tuple[float, ...], head: EmbeddingTable
) -> Float[Array, "rows slots vocab"]:
    """The whole distribution. A piece of the vocabulary at a time keeps logits in a CPU's cache."""
    vocab = len(head.weight)
    count = next((n for n in range(vocab // _PIECE, 1, -1) if vocab % n == 0), 1)
    if head.mesh and parts(head.mesh.shape, "vocab") > 1:  # Each device has a piece already.
        weighted = jax.nn.softmax(project(states, head)) * jnp.array(weights)[:, None]
        return constrain(head.mesh, weighted.sum(2), "rows")

    def piece(part: EmbeddingTable) -> tuple[Array, Array, Array]:
        logits = jax.lax.optimization_barrier(project(states, part))
        peak = logits.max(-1, keepdims=True)
        masses = jax.lax.optimization_barrier(jnp.exp(logits - peak))
        return masses, peak, masses.sum(-1, keepdims=True)

    pieces = jax.tree.map(lambda x: x.reshape(count, -1, *x.shape[1:]), head)
    masses, peaks, sums = jax.lax.map(piece, pieces)  # [pieces, rows, slots, parts, n]
    factors = jnp.exp(peaks - peaks.max(0))
    factors *= jnp.array(weights)[:, None] / (factors * sums).sum(0)
    mixed = sum(factors[..., i, :] * masses[..., i, :] for i in range(len(weights)))
    return jnp.moveaxis(jnp.asarray(mixed), 0, 2).reshape(*states.shape[:2], vocab)


@functools.partial(jax.custom_vjp, nondiff_argnums=(1, 4))
def label_logprobs(
    states: States,
    weights: tuple[float, ...],
    head: EmbeddingTable,
    labels: Labels,
    smoothing: float,
) -> PerLabel:
    """`log p(label)`, computed in chunks. Only `states` gets a gradient.

    With `smoothing`, that share goes to the mean of `log p` over the vocabulary.
    """
    return _join(
        jax.lax.map(
            lambda chunk: _chunk_logprobs(chunk[0], weights, head, chunk[1], smoothing),
            (_chunks(states), _chunks(labels)),
        ),
        labels.shape[1],
    )


def _forward(
    states: States,
    weights: tuple[float, ...],
    head: EmbeddingTable,
    labels: Labels,
    smoothing: float,
) -> tuple[PerLabel, States]:
    # Each result depends on its own states alone, so its gradient can be taken while the chunk's
    # logits are at hand. They are then neither kept for the backward pass nor computed again.
    def with_gradient(chunk: tuple[States, Labels]) -> tuple[PerLabel, States]:
        values, pull = jax.vjp(
            lambda x: _chunk_logprobs(x, weights, head, chunk[1], smoothing), chunk[0]
        )
        return values, pull(jnp.ones_like(values))[0]

    values, gradients = jax.lax.map(with_gradient, (_chunks(states), _chunks(labels)))
    return _join(values, labels.shape[1]), _join(gradients, labels.shape[1])


def _backward(
    weights: tuple[float, ...], smoothing: float, gradients: States, cotangent: PerLabel
) -> tuple[States, None, None]:
    return gradients * cotangent[..., None, None], None, None


label_logprobs.defvjp(_forward, _backward)


def _chunk_logprobs(
    states: States,
    weights: tuple[float, ...],
    head: EmbeddingTable,
    labels: Labels,
    smoothing: float,
) -> PerLabel:
    logits = project(states, head)
    normaliser = jax.nn.logsumexp(logits, axis=-1, keepdims=True)
    # From the labels' own vectors: picking from the logits would gather them on one device.
    pair = states.astype(head.dtype), head.look_up(labels)
    chosen = jnp.einsum("rspw,rsw->rsp", *pair, preferred_element_type=jnp.float32)[..., None]
    result = _mix(chosen - normaliser, weights)[..., 0]
    if smoothing:
        return (1 - smoothing) * result + smoothing * _mix(logits - normaliser, weights).mean(-1)
    return result


def _mix(
    logprobs: Float[Array, "rows slots parts n"], weights: tuple[float, ...]
) -> Float[Array, "rows slots n"]:
    # Unstacked, this is one elementwise pass instead of two reductions over a short middle axis.
    terms = [logprobs[:, :, i] + jnp.log(weight) for i, weight in enumerate(weights)]
    if len(terms) == 1:
        return terms[0]
    peak = jax.lax.stop_gradient(functools.reduce(jnp.maximum, terms))
    return peak + jnp.log(sum(jnp.exp(term - peak) for term in terms))


def _chunks(x: Array) -> Array:
    """`[rows, slots, ...]` to `[chunks, rows, size, ...]`. Rows stay whole, as they are sharded."""
    rows, slots, *rest = x.shape
    count = -(-slots // _CHUNK)
    padded = jnp.pad(x, [(0, 0), (0, -slots % count)] + [(0, 0)] * len(rest))
    return padded.reshape(rows, count, -1, *rest).swapaxes(0, 1)


def _join(x: Array, slots: int) -> Array:
    return x.swapaxes(0, 1).reshape(x.shape[1], -1, *x.shape[3:])[:, :slots]
