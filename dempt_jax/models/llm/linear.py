"""The frozen matrices, in floating point or as integers with a multiplier for each output."""

import flax.linen as nn
import jax.numpy as jnp
from flax import struct
from jax.sharding import Mesh
from jaxtyping import Array, Float, Int, Num

from dempt_jax.models.kernels.native.packed import Packed
from dempt_jax.models.kernels.operands import soft_cap
from dempt_jax.models.llm.products import Matrix, product
from dempt_jax.parallel.axes import constrain

#: The name of the parameter that holds a matrix, `[inputs, outputs]`.
KERNEL = "kernel"
#: The name of the parameter that holds an int8 matrix's multipliers, unless it is packed.
MULTIPLIER = "multiplier"
#: The name under which a matrix may have an `Update` beside it.
UPDATE = "update"

#: LoRA's factors `a` and `b`, `[layers, inputs, rank]` and `[layers, rank, outputs]`.
Update = dict[str, Array]


class Dense(nn.Module):
    """A frozen linear layer, whose matrix may be integers and may have a LoRA update."""

    features: int
    use_bias: bool = True

    @nn.compact
    def __call__(self, x: Float[Array, "*tokens inputs"]) -> Float[Array, "*tokens features"]:
        shape = x.shape[-1], self.features
        matrix = self.variable("params", KERNEL, lambda: Matrix(jnp.zeros(shape))).value
        y = _scaled(product(x, matrix, 0, x.dtype), self.get_variable("params", MULTIPLIER))
        update: Update | None = self.get_variable("params", UPDATE)
        if update:
            y += x @ update["a"].astype(x.dtype) @ update["b"].astype(x.dtype)
        return y + self.param("bias", nn.initializers.zeros, self.features) if self.use_bias else y


@struct.dataclass
class EmbeddingTable:
    """A vector for each token: the embedding or the LM head."""

    #: If it is packed, the tokens are its outputs.
    weight: Num[Array, "vocab width"] | Packed
    multiplier: Float[Array, " vocab"] | None = None
    mesh: Mesh | None = struct.field(pytree_node=False, default=None)
    logit_cap: float | None = struct.field(pytree_node=False, default=None)

    @property
    def dtype(self) -> jnp.dtype:
        """The type that it computes in."""
        if isinstance(self.weight, Packed):
            return jnp.dtype(jnp.float32)
        return (self.weight if self.multiplier is None else self.multiplier).dtype

    def look_up(self, tokens: Int[Array, "*tokens"]) -> Float[Array, "*tokens width"]:
        tokens, weight = constrain(self.mesh, tokens, "vocab_rows"), self.weight
        rows = weight.columns(tokens) if isinstance(weight, Packed) else weight[tokens]
        rows = constrain(self.mesh, rows, "vocab_rows")
        return rows if self.multiplier is None else rows * self.multiplier[tokens][..., None]


class Embedding(nn.Module):
    """Holds a table under the name that Hugging Face gives it."""

    shape: tuple[int, int]
    mesh: Mesh | None = None

    @nn.compact
    def __call__(self) -> EmbeddingTable:
        weight = self.variable("params", "weight", jnp.zeros, self.shape).value
        return EmbeddingTable(weight, self.get_variable("params", MULTIPLIER), self.mesh)


def project(
    states: Float[Array, "*tokens width"], head: EmbeddingTable
) -> Float[Array, "*tokens vocab"]:
    """Computes the logits of the states, in float32."""
    states = constrain(head.mesh, states.astype(head.dtype), "vocab_rows")
    axis = 0 if isinstance(head.weight, Packed) else 1
    logits = _scaled(product(states, Matrix(head.weight), axis, jnp.float32), head.multiplier)
    logits = soft_cap(logits, head.logit_cap)
    return constrain(head.mesh, logits, "vocab_rows", *[None] * (states.ndim - 2), "vocab")


def project_onto(
    states: Float[Array, "rows slots parts width"],
    head: EmbeddingTable,
    tokens: Int[Array, "rows slots n"],
) -> Float[Array, "rows slots parts n"]:
    """Computes the logits of only these tokens, from their own vectors."""
    states, vectors = states.astype(head.dtype), head.look_up(tokens)
    logits = jnp.einsum("rspw,rsnw->rspn", states, vectors, preferred_element_type=jnp.float32)
    return soft_cap(logits, head.logit_cap)


def _scaled(y: Array, multiplier: Array | None) -> Array:
    return y if multiplier is None else y * multiplier
