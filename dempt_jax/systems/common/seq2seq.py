"""What the encoder-decoder systems share: their loss, and their steps in a search."""

import functools
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Int, PRNGKeyArray

from dempt_jax.config.schema import SystemConfig, TransformerConfig
from dempt_jax.data.batch import Batch, Phase
from dempt_jax.models.seq2seq.dropout import Dropout
from dempt_jax.models.seq2seq.layers import AttentionMasks
from dempt_jax.models.seq2seq.loss import label_logprobs
from dempt_jax.models.seq2seq.model import Inputs, Keys
from dempt_jax.models.seq2seq.network import EncoderDecoder
from dempt_jax.models.source import Start, Tree
from dempt_jax.systems.common.cache import BeamCache
from dempt_jax.systems.common.masks import Mask, causal, same_example
from dempt_jax.systems.common.separators import SeparatorCount, Separators
from dempt_jax.systems.interface import Logprobs, PerBeam, Probabilities, Stepper, System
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

    #: Whether attention stays within a sentence, whose positions then start anew.
    grouped: ClassVar[bool] = False

    @classmethod
    def of(cls, config: SystemConfig, framing: Framing) -> Self:
        context, shape = config.context, config.transformer
        shape = shape if cls.grouped else replace(shape, global_layers=0)
        separators = Separators.of(context, framing)
        return cls(
            shape, framing, separators, context.segment_embedding, bool(context.many_to_many)
        )

    def adapt(self, network: EncoderDecoder) -> EncoderDecoder:
        """Adds this system's global attention and segment embeddings to the network."""
        return network.configured(
            global_layers=self.config.global_layers, segment_embedding=self.segment_embedding
        )

    def init(self, network: EncoderDecoder, key: PRNGKeyArray, start: Start) -> Tree:
        return {"params": self.adapt(network).init(key, start), "constants": {}}

    def fold(self, network: EncoderDecoder, variables: Tree) -> Tree:
        return variables["params"]

    def merge(self, network: EncoderDecoder, adapter: Tree) -> tuple[EncoderDecoder, Tree]:
        """Casts the matrices once, where training casts them in every step."""
        return network, jax.tree.map(
            lambda x: x.astype(network.dtype) if x.ndim > 1 else x, adapter
        )

    def logprobs(
        self, network: EncoderDecoder, adapter: Tree, batch: Batch, smoothing: float = 0.0
    ) -> Logprobs:
        s, t, call = (
            batch.source,
            batch.target,
            functools.partial(self.adapt(network).apply, adapter),
        )
        dropout = Dropout.of(batch.noise, self.config.dropout)
        source = self.encode(network, adapter, s, dropout), self._masks(same_example(t, s), t, s)
        inputs = self.inputs(t, t.separators * self.many_to_many, dropout.at(3))
        states, _ = call("decode", inputs, self._masks(causal(t), t, t), dropout, source)
        logits = functools.partial(call, "logits")
        logprobs = label_logprobs(logits, states, batch.labels, self.config.vocabulary, smoothing)
        return jnp.where(t.segments > 0, logprobs, 0)

    def encode(self, network: EncoderDecoder, adapter: Tree, s: Phase, dropout: Dropout) -> Keys:
        """Runs the encoder, and returns the keys and values that the decoder attends to."""
        inputs = self.inputs(s, s.separators, dropout.at(2))
        masks = self._masks(same_example(s, s), s, s)
        return self.adapt(network).apply(adapter, "encode", inputs, masks, dropout)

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
        """`separators` is the number in each token's own sequence."""
        shifted = phase.offsets + self.separators.shifts(phase) * phase.sentences
        positions = 1 + (phase.inner_offsets if self.grouped else shifted)
        tokens, f = phase.tokens, self.framing
        if self.config.word_dropout:
            assert f.mask is not None
            cues = (*f.source(()), *f.labels(()), f.target_start, *f.reopen, f.separator or 0)
            words = ~jnp.isin(tokens, jnp.array(cues))
            tokens = dropout.replace_words(tokens, words, f.mask, self.config.word_dropout)
        return Inputs(tokens, positions, 1 + separators - phase.sentences, phase.sentences)

    def _masks(self, visible: Mask, queries: Phase, keys: Phase) -> AttentionMasks:
        own = queries.sentences[:, :, None] == keys.sentences[:, None]
        return AttentionMasks(visible & own if self.grouped else visible, visible)


@struct.dataclass
class State:
    """The source and the hypotheses each have half of the slots. Their `positions` are groups."""

    source: BeamCache
    cache: BeamCache
    count: SeparatorCount
    separators: Int[Array, "batch 1"]
    #: Of each hypothesis's last token: its index, and the free tokens of its sentence up to it.
    #: The latter is negative while tokens are still prescribed.
    index: PerBeam
    written: PerBeam


@dataclass(frozen=True)
class Seq2SeqStepper(Stepper[EncoderDecoder]):
    """Runs the decoder one token at a time, and keeps its output to the system's framing."""

    system: Seq2SeqSystem

    def encode(self, network: EncoderDecoder, adapter: Tree, batch: Batch) -> Tree:
        s = batch.source
        keys = self.system.encode(network, adapter, s, Dropout())
        by_slot = jax.tree.map(lambda x: jnp.einsum("rhsd->rshd", x)[:, :, None], keys)
        return {"kv": by_slot, "groups": s.sentences, "count": self.system.separators.summary(s)}

    def start(self, encoded: Tree, lengths: Int[Array, " batch"], beam: int, slots: int) -> State:
        kv = jax.tree.map(lambda x: jnp.einsum("rslhd->lrhsd", x), encoded["kv"])
        source = BeamCache.start(kv, encoded["groups"], lengths, 1, slots // 2)
        empty = jax.tree.map(jnp.zeros_like, kv)
        cache = BeamCache.start(empty, 0 * encoded["groups"], 0 * lengths, beam, slots // 2)
        separators, shift = (x[:, :1] for x in encoded["count"])
        first = SeparatorCount(separators * self.system.many_to_many, shift)
        before = jnp.full((len(lengths), beam), -1)
        written = before - len(self.system.framing.target_before)
        return State(
            source, cache, self.system.separators.start(first, beam), first.left, before, written
        )

    def slots_needed(self, state: State, tokens: int) -> Int[Array, " batch"]:
        return 2 * jnp.maximum(state.source.extent(), state.cache.extent() + tokens)

    def slots_to_start(self, length: int) -> int:
        return 2 * length

    def step(
        self,
        network: EncoderDecoder,
        adapter: Tree,
        state: State,
        tokens: PerBeam,
        parents: PerBeam,
    ) -> tuple[Probabilities, State]:
        cache, f = state.cache.follow(parents), self.system.framing
        call = functools.partial(self.system.adapt(network).apply, adapter)
        left, index, written = (
            jnp.take_along_axis(x, parents, 1)
            for x in (state.count.left, state.index, state.written)
        )
        group, index, closes = (
            state.separators - left,
            index + 1,
            tokens == self.system.separators.token,
        )
        position = 1 + index + (0 if self.system.grouped else state.count.shift * group)
        inputs = Inputs(jnp.where(closes, f.separator or 0, tokens), position, 1 + left, group)

        def seen(pool: BeamCache) -> tuple[Keys, AttentionMasks]:
            own = pool.positions[:, None] == group[..., None]
            masks = AttentionMasks(pool.seen & own if self.system.grouped else pool.seen, pool.seen)
            return jax.tree.map(lambda x: x[0], pool.kv), masks

        source, past = seen(state.source), seen(cache)
        alone = jnp.eye(tokens.shape[1], dtype=bool)[None]  # No beam sees another's token.
        states, new = call(
            "decode", inputs, AttentionMasks(alone, alone), Dropout(), source, [past]
        )

        state = State(
            state.source,
            replace(cache, next_position=group).append(jax.tree.map(lambda x: x[None], new)),
            self.system.separators.advance(state.count, tokens, parents)[0],
            state.separators,
            jnp.where(closes & self.system.grouped, -1, index),
            jnp.where(closes, -len(f.reopen), written + 1),
        )
        probabilities = self.constrain(jax.nn.softmax(call("logits", states)), state)
        return self._prescribe(probabilities, state.written), state

    def constrain(self, probabilities: Probabilities, state: State) -> Probabilities:
        """What a hypothesis may write next. No sentence is empty, which a weak model would like."""
        ends = jnp.array([self.system.framing.target_end, self.system.separators.token])
        closes = jnp.isin(jnp.arange(probabilities.shape[-1]), ends)
        probabilities *= ~(closes & (state.written == 0)[..., None])
        if not self.system.many_to_many:
            return probabilities
        return self.system.separators.close(probabilities, state.count)

    def _prescribe(self, probabilities: Probabilities, written: PerBeam) -> Probabilities:
        """The tokens that open a translation or a sentence come then, and never else."""
        opening = max(self.system.framing.target_before, self.system.framing.reopen, key=len)
        if not opening:
            return probabilities
        ids, tokens = jnp.arange(probabilities.shape[-1]), jnp.array(opening)
        due = ids == tokens[jnp.minimum(written, -1), None]
        return jnp.where(written[..., None] < 0, due, probabilities * ~jnp.isin(ids, tokens))
