"""The sentence-level Transformer, and what the other encoder-decoder systems share with it."""

import functools
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from flax import struct
from flax.traverse_util import flatten_dict, unflatten_dict
from jaxtyping import Array, Float, Int, PRNGKeyArray

from dempt_jax.backbones.base import Backbone
from dempt_jax.config.schema import SystemConfig, TransformerConfig
from dempt_jax.corpus.batch import Batch, Phase
from dempt_jax.corpus.framing import Framing
from dempt_jax.corpus.reading import Cut, Reading
from dempt_jax.search.beam import STRIDE
from dempt_jax.seq2seq import model
from dempt_jax.seq2seq.layers import Sight
from dempt_jax.seq2seq.loss import label_logprobs
from dempt_jax.seq2seq.model import Inputs, Keys
from dempt_jax.seq2seq.noise import Noise
from dempt_jax.systems.cache import BeamCache
from dempt_jax.systems.interface import PerBeam, Start, System, Tree
from dempt_jax.systems.masks import Mask, causal, same_example
from dempt_jax.systems.windows import Count, Separators

Probabilities = Float[Array, "batch beam vocab"]


@struct.dataclass
class State:
    """The source and the hypotheses each have half of the slots. Their `positions` are groups."""

    source: BeamCache
    cache: BeamCache
    count: Count
    separators: Int[Array, "batch 1"]
    #: Of each hypothesis's last token: its index, and the free tokens of its sentence up to it.
    #: The latter is negative while tokens are still prescribed.
    index: PerBeam
    written: PerBeam


@dataclass(frozen=True)
class Transformer(System):
    config: TransformerConfig
    framing: Framing
    separators: Separators
    segment_embedding: str | None
    #: Whether T has as many sentences as S.
    many_to_many: bool

    frozen = False
    fixed_context: ClassVar = {"tokens": 0, "policy": "sliding"}
    #: Whether attention stays within a sentence, whose positions then start anew.
    grouped: ClassVar[bool] = False

    @classmethod
    def of(cls, config: SystemConfig, framing: Framing) -> System:
        context, shape = config.context, config.transformer
        shape = shape if cls.grouped else replace(shape, global_layers=0)
        separators = Separators.of(context, framing)
        return cls(
            shape, framing, separators, context.segment_embedding, bool(context.many_to_many)
        )

    @classmethod
    def cut(cls, config: SystemConfig, training: bool) -> Cut:
        return "context"

    @classmethod
    def reading(cls, config: SystemConfig, framing: Framing, training: bool = False) -> Reading:
        shape = config.transformer
        positions = shape.max_positions if shape.positions == "learned" else None
        return Reading(config.context, framing, config.seed, cls.cut(config, training), positions)

    def init(self, backbone: Backbone, key: PRNGKeyArray, start: Start) -> Tree:
        """What the start lacks, such as global attention, is new."""
        params = flatten_dict(self._model(backbone).init(key)["params"])
        loaded = flatten_dict(start.adapter["transformer"]) if start.adapter else {}
        params = {path: loaded.get(path, fresh) for path, fresh in params.items()}
        return {"params": {"transformer": unflatten_dict(params)}, "constants": {}}

    def fold(self, backbone: Backbone, variables: Tree) -> Tree:
        return variables["params"]

    def merge(self, backbone: Backbone, adapter: Tree) -> tuple[Backbone, Tree]:
        dtype = backbone.decoder.dtype
        return backbone, jax.tree.map(lambda x: x.astype(dtype) if x.ndim > 1 else x, adapter)

    def logprobs(
        self, backbone: Backbone, adapter: Tree, batch: Batch, smoothing: float = 0.0
    ) -> Float[Array, "rows target_slots"]:
        s, t, call = batch.source, batch.target, self._caller(backbone, adapter)
        noise = Noise.of(batch.noise, self.config.dropout)
        source = self._source(backbone, adapter, s, noise), self._sight(same_example(t, s), t, s)
        inputs = self.inputs(t, t.separators * self.many_to_many, noise.at(3))
        states, _ = call("decode", inputs, self._sight(causal(t), t, t), noise, source)
        logits = functools.partial(call, "logits")
        logprobs = label_logprobs(logits, states, batch.labels, self.config.vocabulary, smoothing)
        return jnp.where(t.segments > 0, logprobs, 0)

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

    def inputs(self, phase: Phase, separators: Array, noise: Noise) -> Inputs:
        """`separators` is the number in each token's own sequence."""
        shifted = phase.offsets + self.separators.shifts(phase) * phase.sentences
        positions = 1 + (phase.inner_offsets if self.grouped else shifted)
        tokens, f = phase.tokens, self.framing
        if self.config.word_dropout:
            assert f.mask is not None
            cues = (*f.source(()), *f.labels(()), f.target_start, *f.reopen, f.separator or 0)
            words = ~jnp.isin(tokens, jnp.array(cues))
            tokens = noise.replace_words(tokens, words, f.mask, self.config.word_dropout)
        return Inputs(tokens, positions, 1 + separators - phase.sentences, phase.sentences)

    def encode(self, backbone: Backbone, adapter: Tree, batch: Batch) -> Tree:
        s = batch.source
        keys = self._source(backbone, adapter, s, Noise())
        by_slot = jax.tree.map(lambda x: jnp.einsum("rhsd->rshd", x)[:, :, None], keys)
        return {"kv": by_slot, "groups": s.sentences, "count": self.separators.summary(s)}

    def start(self, encoded: Tree, lengths: Int[Array, " batch"], beam: int, slots: int) -> State:
        kv = jax.tree.map(lambda x: jnp.einsum("rslhd->lrhsd", x), encoded["kv"])
        source = BeamCache.start(kv, encoded["groups"], lengths, 1, slots // 2)
        empty = jax.tree.map(jnp.zeros_like, kv)
        cache = BeamCache.start(empty, 0 * encoded["groups"], 0 * lengths, beam, slots // 2)
        separators, shift = (x[:, :1] for x in encoded["count"])
        first = Count(separators * self.many_to_many, shift)
        before = jnp.full((len(lengths), beam), -1)
        written = before - len(self.framing.target_before)
        return State(source, cache, self.separators.start(first, beam), first.left, before, written)

    def extent(self, state: State) -> Int[Array, " batch"]:
        # The search leaves room for its next steps, of which only half falls to the hypotheses.
        ahead = STRIDE * state.cache.seen.shape[1]
        return jnp.maximum(2 * state.source.extent(), 2 * state.cache.extent() + ahead)

    def first_extent(self, length: int) -> int:
        return 2 * length

    def step(
        self, backbone: Backbone, adapter: Tree, state: State, tokens: PerBeam, parents: PerBeam
    ) -> tuple[Probabilities, State]:
        cache, call, f = state.cache.follow(parents), self._caller(backbone, adapter), self.framing
        left, index, written = (
            jnp.take_along_axis(x, parents, 1)
            for x in (state.count.left, state.index, state.written)
        )
        group, index, closes = state.separators - left, index + 1, tokens == self.separators.token
        position = 1 + index + (0 if self.grouped else state.count.shift * group)
        inputs = Inputs(jnp.where(closes, f.separator or 0, tokens), position, 1 + left, group)

        def seen(pool: BeamCache) -> tuple[Keys, Sight]:
            own = pool.positions[:, None] == group[..., None]
            sight = Sight(pool.seen & own if self.grouped else pool.seen, pool.seen)
            return jax.tree.map(lambda x: x[0], pool.kv), sight

        source, past = seen(state.source), seen(cache)
        alone = jnp.eye(tokens.shape[1], dtype=bool)[None]  # No beam sees another's token.
        states, new = call("decode", inputs, Sight(alone, alone), Noise(), source, [past])

        state = State(
            state.source,
            replace(cache, next_position=group).append(jax.tree.map(lambda x: x[None], new)),
            self.separators.advance(state.count, tokens, parents)[0],
            state.separators,
            jnp.where(closes & self.grouped, -1, index),
            jnp.where(closes, -len(f.reopen), written + 1),
        )
        probabilities = self.constrain(jax.nn.softmax(call("logits", states)), state)
        return self._prescribe(probabilities, state.written), state

    def constrain(self, probabilities: Probabilities, state: State) -> Probabilities:
        """What a hypothesis may write next. No sentence is empty, which a weak model would like."""
        ends = jnp.array([self.framing.target_end, self.separators.token])
        closes = jnp.isin(jnp.arange(probabilities.shape[-1]), ends)
        probabilities *= ~(closes & (state.written == 0)[..., None])
        if not self.many_to_many:
            return probabilities
        return self.separators.close(probabilities, state.count)

    def _prescribe(self, probabilities: Probabilities, written: PerBeam) -> Probabilities:
        """The tokens that open a translation or a sentence come then, and never else."""
        opening = max(self.framing.target_before, self.framing.reopen, key=len)
        if not opening:
            return probabilities
        ids, tokens = jnp.arange(probabilities.shape[-1]), jnp.array(opening)
        due = ids == tokens[jnp.minimum(written, -1), None]
        return jnp.where(written[..., None] < 0, due, probabilities * ~jnp.isin(ids, tokens))

    def _source(self, backbone: Backbone, adapter: Tree, s: Phase, noise: Noise) -> Keys:
        inputs, sight = (
            self.inputs(s, s.separators, noise.at(2)),
            self._sight(same_example(s, s), s, s),
        )
        return self._caller(backbone, adapter)("encode", inputs, sight, noise)

    def _sight(self, visible: Mask, queries: Phase, keys: Phase) -> Sight:
        own = queries.sentences[:, :, None] == keys.sentences[:, None]
        return Sight(visible & own if self.grouped else visible, visible)

    def _model(self, backbone: Backbone) -> model.Transformer:
        d = backbone.decoder
        return model.Transformer(self.config, self.segment_embedding, d.dtype, d.remat, d.mesh)

    def _caller(self, backbone: Backbone, adapter: Tree) -> Any:
        apply = functools.partial(self._model(backbone).apply, {"params": adapter["transformer"]})
        return lambda method, *arguments: apply(*arguments, method=method)
