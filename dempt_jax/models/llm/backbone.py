"""The base of all language models, which runs tokens after a list of KV segments."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import struct
from flax.traverse_util import flatten_dict, unflatten_dict
from jax.sharding import Mesh
from jaxtyping import Array, Bool, Int

from dempt_jax.models.attention import KV, LISTENER, ColumnKV, Hidden, Segment, StackedKV, View
from dempt_jax.models.kernels.chunked import chunked_attention
from dempt_jax.models.kernels.native.packed import Packed
from dempt_jax.models.kernels.native.step_attention import NARROW, narrow
from dempt_jax.models.kernels.operands import Kernel
from dempt_jax.models.kernels.split import sharded_kernel
from dempt_jax.models.lanes import Lanes
from dempt_jax.models.llm.architecture import Architecture
from dempt_jax.models.llm.linear import KERNEL, Embedding, EmbeddingTable, Update
from dempt_jax.models.llm.products import Matrix
from dempt_jax.models.remat import POLICIES
from dempt_jax.parallel.axes import constrain

PerToken = Int[Array, "batch tokens"]
Mask = Bool[Array, "#batch tokens tokens"]
#: Which of the layers is being run.
LayerNumber = Int[Array, ""]


class Layer(nn.Module):
    """The fields that a model family's block and its attention share."""

    architecture: Architecture
    kernel: Kernel
    mesh: Mesh | None = None

    @nn.nowrap
    def by_rows(self, x: Hidden) -> Hidden:
        """Shards activations by rows, so that XLA moves the weights between devices instead."""
        return constrain(self.mesh, x, "rows")


class Decoder(nn.Module):
    """A causal language model. A family supplies its block, its norms and its tensor names."""

    architecture: Architecture
    dtype: Any = jnp.float32
    kernel: Kernel = chunked_attention
    #: What the backward pass computes again: `none`, or a key of `remat.POLICIES`.
    remat: str = "none"
    mesh: Mesh | None = None
    #: The instruction set of the native attention, if that is used.
    instructions: str | None = None

    #: Called as `block(hidden, prefix KVs, views, layer number)`. Returns the states and their KV.
    block: ClassVar[type[Layer]]
    #: Hugging Face's names for the stack of layers and the embedding, and their optional prefix.
    stack_name: ClassVar[str]
    embedding_name: ClassVar[str]
    checkpoint_prefix: ClassVar[str]
    #: The logical axes of the inputs and outputs of each matrix in a block.
    axes: ClassVar[Mapping[str, tuple[str, str]]]
    alibi: ClassVar[bool] = False

    @nn.compact
    def __call__(
        self, tokens: PerToken, own: View, prefix: Sequence[Segment] = ()
    ) -> tuple[Hidden, KV]:
        """Returns the float32 states after the final norm, and the tokens' own KV."""
        a = self.architecture
        if not a.tied:
            Embedding((a.vocab, a.width), name="lm_head")()
        table = Embedding((a.vocab, a.width), self.mesh, name=self.embedding_name)()
        embedded = constrain(
            self.mesh, table.look_up(own.packed(tokens)).astype(self.dtype), "rows"
        )
        hidden = self.embedding_norm(embedded)
        views = [*(segment.view for segment in prefix), own]
        kvs = constrain(self.mesh, [s.kv for s in prefix], None, "rows", "heads")
        hidden, kv = self._layers(hidden, kvs, views)
        hidden = constrain(self.mesh, self.final_norm(hidden.astype(jnp.float32)), "rows")
        return hidden, constrain(self.mesh, kv, None, "rows", "heads")

    @nn.nowrap
    def _layers(self, hidden: Hidden, kvs: list[KV], views: list[View]) -> tuple[Hidden, KV]:
        """Scans over the layers, so that only one is compiled."""
        a = self.architecture
        block = self.block(a, sharded_kernel(self.kernel, self.mesh), self.mesh, parent=None)

        def stacked_zeros() -> Any:
            one = flatten_dict(block.init(jax.random.key(0), hidden, [], views, 0)["params"])
            shapes = {path: jax.tree.leaves(x)[0].shape for path, x in one.items()}
            return unflatten_dict({path: jnp.zeros((a.layers, *s)) for path, s in shapes.items()})

        weights = flatten_dict(self.variable("params", self.stack_name, stacked_zeros).value)
        packed = {path: x for path, x in weights.items() if isinstance(x, Packed)}
        sliced = {path: x for path, x in weights.items() if path not in packed}
        native = self._step_instructions(kvs)

        def layer(hidden: Hidden, inputs: Any) -> Any:
            number, own, prefix = inputs
            if native:
                prefix = [StackedKV(kv.key, kv.value, number, native) for kv in kvs]
            matrices = {path: x for path, x in own.items() if path[-1] == KERNEL} | packed
            own |= {path: Matrix(x, number) for path, x in matrices.items()}
            hidden = views[-1].blanked(hidden)
            return block.apply({"params": unflatten_dict(own)}, hidden, prefix, views, number)

        # On one CPU the blocks recompute their elementwise parts by themselves, which is faster.
        # The layer's policy keeps less, and elsewhere memory counts for more.
        on_one_cpu = jax.default_backend() == "cpu" and not (self.mesh and self.mesh.size > 1)
        if self.remat != "none" and not (self.remat == "elementwise" and on_one_cpu):
            layer = jax.checkpoint(layer, prevent_cse=False, policy=POLICIES[self.remat])
        return jax.lax.scan(layer, hidden, (jnp.arange(a.layers), sliced, [] if native else kvs))

    @nn.nowrap
    def _step_instructions(self, kvs: list[KV]) -> str | None:
        """Returns the instruction set, if this is a search's step that native attention can do."""
        is_step = kvs and all(isinstance(kv, ColumnKV) for kv in kvs)
        return self.instructions if is_step and not LISTENER.get() else None

    def embedding_norm(self, embedded: Hidden) -> Hidden:
        """Normalises or scales the embeddings, in a family that does so."""
        return embedded

    def final_norm(self, hidden: Hidden) -> Hidden:
        raise NotImplementedError

    @nn.nowrap
    def move(self, weights: Any, kv: KV, shift: Int[Array, "batch keys"]) -> KV:
        """Returns the KV as it would be if its positions were greater by `shift`."""
        raise NotImplementedError

    @nn.nowrap
    def place_updates(self, query: Update, value: Update) -> dict[tuple[str, str], Update]:
        """Maps LoRA's query and value updates to the paths of the block's matrices they change."""
        raise NotImplementedError


@struct.dataclass
class Backbone:
    """A decoder with its frozen weights: a pytree, so that `jit` takes it as an argument.

    The layers' weights are stacked. On a single CPU device, the matrices are `Packed` for the
    native kernels.
    """

    decoder: Decoder = struct.field(pytree_node=False)
    weights: Any

    @property
    def architecture(self) -> Architecture:
        return self.decoder.architecture

    @property
    def dtype(self) -> jnp.dtype:
        return self.decoder.dtype

    @property
    def mesh(self) -> Mesh | None:
        return self.decoder.mesh

    @property
    def quantizable(self) -> bool:
        head = self.head
        return head.weight.bits > 8 if isinstance(head.weight, Packed) else head.multiplier is None

    @property
    def cache_dtype(self) -> jnp.dtype:
        """The native attention takes 16 bits, unless the backbone is in float32 throughout."""
        is_exact = self.dtype == jnp.float32 and self.quantizable
        return NARROW if self.decoder.instructions and not is_exact else jnp.dtype(self.dtype)

    def for_cache(self, kv: KV) -> KV:
        return jax.tree.map(narrow, kv) if self.cache_dtype == NARROW else kv

    @property
    def head(self) -> EmbeddingTable:
        """The LM head, which is the embedding if the two are tied."""
        name = self.decoder.embedding_name if self.architecture.tied else "lm_head"
        return EmbeddingTable(
            **self.weights[name], mesh=self.mesh, logit_cap=self.architecture.logit_cap
        )

    def configured(self, **options: Any) -> "Backbone":
        """Returns the same weights under a decoder with another `kernel`, `remat` or `dtype`."""
        return Backbone(self.decoder.clone(**options), self.weights)

    def run(
        self,
        tokens: PerToken,
        positions: PerToken,
        visible: Mask,
        prefix: Sequence[Segment] = (),
        lanes: Lanes | None = None,
        padding: Bool[Array, "batch tokens"] | None = None,
    ) -> tuple[Hidden, KV]:
        """Runs the tokens after the `prefix`, and returns their final states and their KV.

        With `lanes`, only the tokens that have one are run, and the states come back packed.
        Tokens that are `padding` get meaningless states, and on a CPU take little time.
        """
        own = View(positions, visible, lanes, padding=padding)
        return self.decoder.apply({"params": self.weights}, tokens, own, prefix)  # type: ignore

    def move(self, kv: KV, shift: Int[Array, "batch keys"]) -> KV:
        return self.decoder.move(self.weights, kv, shift)

    def run_text(self, tokens: PerToken) -> tuple[Hidden, KV]:
        """Runs each row as a text of its own, from position 0."""
        length = tokens.shape[1]
        positions = jnp.broadcast_to(jnp.arange(length), tokens.shape)
        return self.run(tokens, positions, jnp.tri(length, dtype=bool)[None])
