"""Log-probabilities under a weighted mixture of predictions from the frozen LM head."""

import functools

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int

from dempt_jax.models.kernels.native.packed import is_packed
from dempt_jax.models.llm.linear import EmbeddingTable, project, project_onto
from dempt_jax.models.padding import map_chunks
from dempt_jax.models.top_k import top_k
from dempt_jax.parallel.axes import constrain

Labels = Int[Array, "rows slots"]
PerLabel = Float[Array, "rows slots"]

_CHUNK = 64  # The number of each row's slots whose logits exist at one time.


@struct.dataclass
class Mixture:
    """The hidden states whose predictions are mixed, and the weight of each part."""

    states: Float[Array, "rows slots parts width"]
    weights: tuple[float, ...] = struct.field(pytree_node=False)


def probabilities(mixture: Mixture, head: EmbeddingTable) -> Float[Array, "rows slots vocab"]:
    """Computes the mixture's distribution over the whole vocabulary."""
    weighted = jax.nn.softmax(project(mixture.states, head)) * jnp.array(mixture.weights)[:, None]
    return constrain(head.mesh, weighted.sum(2), "rows")


def shortlisted_probabilities(
    mixture: Mixture, head: EmbeddingTable, size: int
) -> Float[Array, "rows slots vocab"]:
    """Approximates `probabilities` with one pass of the LM head, for the mixture's last part.

    The other parts score only that part's `size` likeliest tokens, and share out the probability
    that it gives to these. All other tokens keep the last part's probability.
    """
    last = probabilities(Mixture(mixture.states[:, :, -1:], (1.0,)), head)
    top, tokens = top_k(last, min(size, last.shape[-1]))
    logits = project_onto(mixture.states, head, tokens)
    shares = (jax.nn.softmax(logits) * jnp.array(mixture.weights)[:, None]).sum(2)
    return jnp.put_along_axis(last, tokens, shares * top.sum(-1, keepdims=True), -1, inplace=False)


@functools.partial(jax.custom_vjp, nondiff_argnums=(3,))
def label_logprobs(
    mixture: Mixture, head: EmbeddingTable, labels: Labels, smoothing: float
) -> PerLabel:
    """Computes `log p(label)`, a chunk of slots at a time. Only the states get a gradient.

    A share of `smoothing` goes to the mean of `log p` over the vocabulary.
    """
    score = functools.partial(_chunk_logprobs, head=head, smoothing=smoothing)
    return map_chunks(score, mixture, labels, count=-(-labels.shape[1] // _CHUNK))


def _forward(
    mixture: Mixture, head: EmbeddingTable, labels: Labels, smoothing: float
) -> tuple[PerLabel, Mixture]:
    # Each result depends on its own states alone, so its gradient can be taken while the chunk's
    # logits are at hand. They are then neither kept for the backward pass nor computed again.
    def with_gradient(chunk: Mixture, labels: Labels) -> tuple[PerLabel, Mixture]:
        values, pull = jax.vjp(lambda x: _chunk_logprobs(x, labels, head, smoothing), chunk)
        return values, pull(jnp.ones_like(values))[0]

    return map_chunks(with_gradient, mixture, labels, count=-(-labels.shape[1] // _CHUNK))


def _backward(_: float, gradient: Mixture, cotangent: PerLabel) -> tuple[Mixture, None, None]:
    return Mixture(gradient.states * cotangent[..., None, None], gradient.weights), None, None


label_logprobs.defvjp(_forward, _backward)


def _chunk_logprobs(
    mixture: Mixture, labels: Labels, head: EmbeddingTable, smoothing: float
) -> PerLabel:
    states, weights = mixture.states, mixture.weights
    logits = project(states, head)
    normaliser = jax.nn.logsumexp(logits, axis=-1, keepdims=True)
    if is_packed(head.weight):  # Its product rounds the states, and `project_onto` would not.
        is_label = jnp.arange(logits.shape[-1]) == labels[..., None, None]
        chosen = jnp.where(is_label, logits, 0).sum(-1, keepdims=True)
    else:  # Indexing `logits` by the labels would gather all of them on one device.
        chosen = project_onto(states, head, labels[..., None])
    result = _mix(chosen - normaliser, weights)[..., 0]
    if smoothing:
        return (1 - smoothing) * result + smoothing * _mix(logits - normaliser, weights).mean(-1)
    return result


def _mix(
    logprobs: Float[Array, "rows slots parts n"], weights: tuple[float, ...]
) -> Float[Array, "rows slots n"]:
    """Returns the log of the weighted sum of the parts' probabilities."""
    # Unstacked, this is one elementwise pass instead of two reductions over a short middle axis.
    terms = [logprobs[:, :, i] + jnp.log(weight) for i, weight in enumerate(weights)]
    if len(terms) == 1:
        return terms[0]
    peak = jax.lax.stop_gradient(functools.reduce(jnp.maximum, terms))
    return peak + jnp.log(sum(jnp.exp(term - peak) for term in terms))
