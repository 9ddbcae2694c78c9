"""What the encoder-decoder systems share: their loss, and their steps in a search."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import jax
import jax.numpy as jnp
from flax import struct
from flax.traverse_util import flatten_dict, unflatten_dict
from jaxtyping import Array, Int, PRNGKeyArray

from dempt_jax.config.schema import SystemConfig, TransformerConfig
from dempt_jax.data.batch import Batch, Phase
from dempt_jax.models.attention import ColumnKV, StackedKV
from dempt_jax.models.kernels.native.sequence_attention import NativeAttention
from dempt_jax.models.seq2seq.dropout import Dropout
from dempt_jax.models.seq2seq.layers import AttentionMasks
from dempt_jax.models.seq2seq.model import Inputs, Keys, MaskedKeys, Transformer
from dempt_jax.models.seq2seq.network import WEIGHTS, EncoderDecoder
from dempt_jax.models.seq2seq.products import packed_weights
from dempt_jax.models.source import Start, Tree
from dempt_jax.systems.common.beam_cache import BeamCache
from dempt_jax.systems.common.masks import Mask, causal, same_example
from dempt_jax.systems.common.separators import SeparatorCount, Separators
from dempt_jax.systems.interface import (
    Logprobs,
    Move,
    PerBeam,
    PerRow,
    Probabilities,
    Stepper,
    System,
)
from dempt_jax.text.framing import Framing


@dataclass(frozen=True)
class Seq2SeqSystem(System[EncoderDecoder]):
    """Trains a whole Transformer on examples of one sentence or several."""

    config: TransformerConfig
    framing: Framing
    separators: Separators
    segment_embedding: str | None
    #: Whether T has as many sentences as S.
    many_to_many: bool

    #: Whether attention stays within a sentence.
    grouped: ClassVar[bool] = False

    @classmethod
    def of(cls, config: SystemConfig, framing: Framing) -> Self:
        context, shape = config.context, config.transformer
        shape = shape if cls.grouped else replace(shape, global_layers=0)
        separators = Separators.of(context, framing)
        many_to_many = bool(context.many_to_many)
        return cls(shape, framing, separators, context.segment_embedding, many_to_many)

    @property
    def restarts_positions(self) -> bool:
        """Whether positions start anew in each sentence. Relative ones need not."""
        return self.grouped and self.config.positions != "relative"

    def module(self, network: EncoderDecoder) -> Transformer:
        """Builds the network's Transformer with this system's global layers and segments."""
        config = replace(network.architecture.config, global_layers=self.config.global_layers)
        kernel = NativeAttention(network.instructions) if network.instructions else None
        return Transformer(
            config, self.segment_embedding, network.dtype, network.remat, network.mesh, kernel
        )

    def bind(self, network: EncoderDecoder, adapter: Tree) -> Transformer:
        """Returns the Transformer with the adapter as its weights, ready to be called."""
        return self.module(network).bind({"params": adapter[WEIGHTS]})

    def init(self, network: EncoderDecoder, key: PRNGKeyArray, start: Start) -> Tree:
        """Takes the weights that `start` has, and draws the others, such as global attention."""
        fresh = flatten_dict(self.module(network).init(key)["params"])
        loaded = flatten_dict(start.adapter[WEIGHTS]) if start.adapter else {}
        weights = unflatten_dict({path: loaded.get(path, x) for path, x in fresh.items()})
        return {"params": {WEIGHTS: weights}, "constants": {}}

    def fold(self, network: EncoderDecoder, variables: Tree) -> Tree:
        return variables["params"]

    def merge(self, network: EncoderDecoder, adapter: Tree) -> tuple[EncoderDecoder, Tree]:
        """Packs the matrices, or casts them to the compute type once rather than in every step."""
        if network.instructions:
            return network, packed_weights(adapter, network.bits, network.instructions)
        cast = jax.tree.map(lambda x: x.astype(network.dtype) if x.ndim > 1 else x, adapter)
        return network, cast

    def logprobs(
        self, network: EncoderDecoder, adapter: Tree, batch: Batch, smoothing: float = 0.0
    ) -> Logprobs:
        s, t, model = batch.source, batch.target, self.bind(network, adapter)
        dropout = Dropout.of(batch.noise, self.config.dropout)
        keys = self.encode(model, s, dropout)
        source = keys, self.masks(same_example(t, s), t.sentences, s.sentences)
        inputs = self.inputs(t, t.separators * self.many_to_many, dropout.at(3))
        masks = self.masks(causal(t), t.sentences, t.sentences)
        states, _ = model.decode(inputs, masks, dropout, source)
        return jnp.where(t.segments > 0, model.label_logprobs(states, batch.labels, smoothing), 0)

    def encode(self, model: Transformer, s: Phase, dropout: Dropout) -> Keys:
        """Runs the encoder, and returns the keys and values that the decoder attends to."""
        inputs = self.inputs(s, s.separators, dropout.at(2))
        masks = self.masks(same_example(s, s), s.sentences, s.sentences)
        return model.encode(inputs, masks, dropout)

    def stepper(self) -> Stepper[EncoderDecoder]:
        return Seq2SeqStepper(self)

    def attention_sites(self) -> list[tuple[str, str]]:
        c = self.config
        stacks = (c.encoder_layers, [("S", "S")]), (c.decoder_layers, [("T", "T"), ("T", "S")])
        return [
            site
            for layers, sites in stacks
            for n in range(layers)
            for site in sites
            for _ in range(1 + (n >= layers - c.global_layers))
        ]

    def inputs(self, phase: Phase, separators: Array, dropout: Dropout) -> Inputs:
        """Builds the Transformer's inputs for a phase, with any word dropout.

        `separators` is the number of separators in each token's own sequence.
        """
        shifted = phase.offsets + self.separators.shifts(phase) * phase.sentences
        positions = 1 + (phase.inner_offsets if self.restarts_positions else shifted)
        tokens, f = phase.tokens, self.framing
        if self.config.word_dropout:
            assert f.mask is not None
            cues = (*f.source(()), *f.labels(()), f.target_start, *f.reopen, f.separator or 0)
            words = ~jnp.isin(tokens, jnp.array(cues))
            tokens = dropout.replace_words(tokens, words, f.mask, self.config.word_dropout)
        return Inputs(tokens, positions, 1 + separators - phase.sentences, phase.sentences)

    def masks(self, visible: Mask, query_groups: Array, key_groups: Array) -> AttentionMasks:
        """Limits group attention to each query's own sentence, if the system is `grouped`."""
        same_group = query_groups[:, :, None] == key_groups[:, None]
        return AttentionMasks(visible & same_group if self.grouped else visible, visible)


@struct.dataclass
class State:
    """A search's state, in which the source and the hypotheses each have half of the KV slots."""

    source: BeamCache
    cache: BeamCache
    count: SeparatorCount
    separators: Int[Array, "batch 1"]
    #: The index of each hypothesis's last token.
    index: PerBeam
    #: How many tokens of its current sentence it has chosen. Negative while they are still forced.
    written: PerBeam


@dataclass(frozen=True)
class Seq2SeqStepper(Stepper[EncoderDecoder]):
    """Runs the decoder one token at a time, and keeps its output to the system's framing."""

    system: Seq2SeqSystem

    def encode(self, network: EncoderDecoder, adapter: Tree, batch: Batch) -> Tree:
        s = batch.source
        keys = self.system.encode(self.system.bind(network, adapter), s, Dropout())
        by_slot = jax.tree.map(lambda x: jnp.einsum("rhsd->rshd", x)[:, :, None], keys)
        return {"kv": by_slot, "groups": s.sentences, "count": self.system.separators.summary(s)}

    def start(self, encoded: Tree, lengths: PerRow, beam: int, slots: int) -> State:
        kv, groups = encoded["kv"], encoded["groups"]
        empty, zeros = jax.tree.map(jnp.zeros_like, (kv, groups))
        source = BeamCache.start(kv, zeros, lengths, 1, slots // 2, groups)
        cache = BeamCache.start(empty, zeros, 0 * lengths, beam, slots // 2, zeros)
        separators, shift = (x[:, :1] for x in encoded["count"])
        first = SeparatorCount(separators * self.system.many_to_many, shift)
        count = self.system.separators.start(first, beam)
        index = jnp.full((len(lengths), beam), -1)
        written = index - len(self.system.framing.target_before)
        return State(source, cache, count, separators=first.left, index=index, written=written)

    def slots_needed(self, state: State, tokens: int) -> PerRow:
        return 2 * jnp.maximum(state.source.extent(), state.cache.extent() + tokens)

    def slots_to_start(self, length: int) -> int:
        return 2 * length

    def step(
        self, network: EncoderDecoder, adapter: Tree, state: State, move: Move
    ) -> tuple[Probabilities, State]:
        tokens, parents, _ = move
        system, f, cache = self.system, self.system.framing, state.cache.follow(parents)
        model = system.bind(network, adapter)
        counters = state.count.left, state.index, state.written
        left, index, written = (jnp.take_along_axis(x, parents, 1) for x in counters)
        group, index, closes = state.separators - left, index + 1, tokens == system.separators.token
        position = 1 + index + (0 if system.grouped else state.count.shift * group)
        inputs = Inputs(jnp.where(closes, f.separator or 0, tokens), position, 1 + left, group)

        def masked(pool: BeamCache, has_bias: bool) -> MaskedKeys:
            def lone_layer(kv: ColumnKV) -> ColumnKV:
                if network.instructions and network.dtype == jnp.float32 and not has_bias:
                    return StackedKV(kv.key, kv.value, jnp.int32(0), network.instructions)
                return ColumnKV(kv.key[0], kv.value[0])

            assert pool.groups is not None
            masks = system.masks(pool.seen, group, pool.groups)._replace(positions=pool.positions)
            return [[*map(lone_layer, kvs)] for kvs in pool.kv], masks

        source = masked(state.source, has_bias=False)
        past = masked(cache, has_bias=system.config.positions == "relative")
        alone = jnp.eye(tokens.shape[1], dtype=bool)[None]  # No beam sees another's token.
        states, new = model.decode(inputs, AttentionMasks(alone, alone), Dropout(), source, [past])

        # XLA updates the cache in place only if the update depends on all that has read the cache.
        after_reading = 0 * states[None, :, None, :, :1]
        new = jax.tree.map(lambda x: x + after_reading, new)
        state = replace(
            state,
            cache=replace(cache, next_position=position).append(new, group),
            count=system.separators.advance(state.count, tokens, parents)[0],
            index=jnp.where(closes & system.restarts_positions, -1, index),
            written=jnp.where(closes, -len(f.reopen), written + 1),
        )
        probabilities = self.constrain(jax.nn.softmax(model.logits(states)), state)
        return self._force_opening(probabilities, state.written), state

    def constrain(self, probabilities: Probabilities, state: State) -> Probabilities:
        """Removes the tokens that a hypothesis may not write next.

        No sentence may be empty, although a weak model would prefer that.
        """
        ends = jnp.array([self.system.framing.target_end, self.system.separators.token])
        closes = jnp.isin(jnp.arange(probabilities.shape[-1]), ends)
        probabilities *= ~(closes & (state.written == 0)[..., None])
        if not self.system.many_to_many:
            return probabilities
        return self.system.separators.close(probabilities, state.count)

    def _force_opening(self, probabilities: Probabilities, written: PerBeam) -> Probabilities:
        """Forces the tokens that open a translation or a sentence, and forbids them elsewhere."""
        opening = max(self.system.framing.target_before, self.system.framing.reopen, key=len)
        if not opening:
            return probabilities
        ids, tokens = jnp.arange(probabilities.shape[-1]), jnp.array(opening)
        due = ids == tokens[jnp.minimum(written, -1), None]
        return jnp.where(written[..., None] < 0, due, probabilities * ~jnp.isin(ids, tokens))
