"""Enhanced decoding (section 2.2 of the paper): two heads, and the mixture of three predictions."""

import jax
import jax.numpy as jnp
from jax.sharding import Mesh
from jaxtyping import Array, Float, PRNGKeyArray

from dempt_jax.config.schema import HeadsConfig
from dempt_jax.parallel.axes import constrain

Head = dict[str, Array]
States = Float[Array, "*tokens width"]


def init_heads(key: PRNGKeyArray, width: int, config: HeadsConfig) -> dict[str, Head]:
    """Residual heads start at zero, so that the mixture starts as the backbone's prediction."""
    inner = config.width or width
    dense = jax.nn.initializers.lecun_normal()
    last = jax.nn.initializers.zeros if config.residual else dense
    heads = {}
    for name, inputs in (("context", 3), ("source", 2)):
        first_key, last_key = jax.random.split(jax.random.fold_in(key, inputs))
        heads[name] = {
            "w1": dense(first_key, (inputs * width, inner)),
            "w2": last(last_key, (inner, width)),
        }
    return {name: with_biases(head) if config.bias else head for name, head in heads.items()}


def with_biases(head: Head) -> Head:
    """A head without biases gets zeros, so that every model folder has the same tensors."""
    return {"b1": jnp.zeros(head["w1"].shape[1]), "b2": jnp.zeros(head["w2"].shape[1]), **head}


def enhance(
    heads: dict[str, Head],
    config: HeadsConfig,
    context: States,
    source: States,
    state: States,
    mesh: Mesh | None,
) -> tuple[Float[Array, "*tokens parts width"], tuple[float, ...]]:
    """The states whose predictions are mixed, and their weights, from the two means and h_t."""
    activation = jax.nn.relu if config.activation == "relu" else jnp.tanh

    def ffn(head: Head, *inputs: States) -> States:
        joined = constrain(mesh, jnp.concatenate(jnp.broadcast_arrays(*inputs), axis=-1), "rows")
        inner = constrain(mesh, activation(joined @ head["w1"] + head["b1"]), "rows")
        result = constrain(mesh, inner @ head["w2"] + head["b2"], "rows")
        return result + state if config.residual else result

    parts = [
        (config.lambda_context, ffn(heads["context"], context, source, state)),
        (config.lambda_source, ffn(heads["source"], source, state)),
        (1 - config.lambda_context - config.lambda_source, state),
    ]
    weights, states = zip(*(part for part in parts if part[0] > 1e-9), strict=True)
    stacked = jnp.stack(states, axis=-2)
    if config.mixture == "logits":  # The LM head is linear, so the states can be averaged instead.
        return (stacked * jnp.array(weights)[:, None]).sum(-2, keepdims=True), (1.0,)
    return stacked, weights
