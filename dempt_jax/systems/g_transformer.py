"""G-Transformer (Bao et al. 2021): attention within each sentence, and gated global attention."""

import itertools
import math
from dataclasses import dataclass, replace
from typing import Any

import jax.numpy as jnp
from flax.traverse_util import flatten_dict, unflatten_dict
from jaxtyping import PRNGKeyArray

from dempt_jax.config.schema import Config, SystemConfig
from dempt_jax.data.examples import Example
from dempt_jax.errors import DemptError
from dempt_jax.models.seq2seq.network import EncoderDecoder
from dempt_jax.models.seq2seq.vocabulary import SEPARATOR
from dempt_jax.models.source import Start, Tree
from dempt_jax.systems import transformer
from dempt_jax.systems.common.seq2seq import Seq2SeqStepper, Seq2SeqSystem, State
from dempt_jax.systems.interface import Probabilities, RateGroup, Stepper
from dempt_jax.text.framing import Framing
from dempt_jax.text.tokenizer import Tokenizer

_GATE_BIAS = 2.0  # It gives global attention a share of 12%.


@dataclass(frozen=True)
class GTransformer(Seq2SeqSystem):
    """An encoder-decoder whose attention stays within a sentence, except in its global layers."""

    grouped = True

    def init(self, network: EncoderDecoder, key: PRNGKeyArray, start: Start) -> Tree:
        """In T5, global attention starts as a copy of group attention, behind a nearly shut gate.

        Random weights would be far too small beside T5's, and an open gate would undo its training.
        """
        variables = super().init(network, key, start)
        if self.config.style != "t5" or not start.adapter:
            return variables
        loaded, weights = flatten_dict(start.adapter), flatten_dict(variables["params"])
        for path in weights.keys() - loaded.keys():
            if "global_attn" in path:
                weights[path] = loaded[tuple(name for name in path if name != "global_attn")]
            elif "global_gate" in path:
                weights[path] = jnp.full_like(weights[path], _GATE_BIAS * (path[-1] == "bias"))
        return variables | {"params": unflatten_dict(weights)}

    def rate_groups(self, config: Config) -> list[RateGroup]:
        """Gives the weights loaded from the first stage or mBART their own learning rate."""
        factor = config.transformer.loaded_rate_factor
        assert factor is not None
        loaded = RateGroup(factor, lambda path: not any(n.startswith("global_") for n in path))
        return [*super().rate_groups(config), loaded]

    def stepper(self) -> Stepper[EncoderDecoder]:
        return GTransformerStepper(self)


@dataclass(frozen=True)
class GTransformerStepper(Seq2SeqStepper):
    """Writes exactly one sentence for each source sentence, each within a limit of its own."""

    def sentence_limits(self, example: Example) -> list[int]:
        f = self.system.framing
        start, end = len(f.source_before) - 2, len(example.source) - len(f.source_after)
        edges = start, *example.source_breaks, end
        return [self._limit(end - start - 2) for start, end in itertools.pairwise(edges)]

    def constrain(self, probabilities: Probabilities, state: State) -> Probabilities:
        """Keeps each sentence between one token and its limit, and ends after the last one."""
        f, left = self.system.framing, state.count.left
        group = state.separators - left
        assert state.source.groups is not None
        in_sentence = state.source.seen & (state.source.groups[:, None] == group[..., None])
        before = jnp.where(group == 0, len(f.source_before), 1)
        after = jnp.where(left == 0, len(f.source_after), 1)
        full = state.written >= self._limit(in_sentence.sum(-1) - before - after)

        ids = jnp.arange(probabilities.shape[-1])
        ending = jnp.maximum(probabilities[..., f.target_end], 1e-30) * (state.written > 0)
        closer = jnp.where(left > 0, self.system.separators.token, f.target_end)
        is_word = (ids != f.target_end) & (ids != self.system.separators.token) & ~full[..., None]
        return jnp.where(ids == closer[..., None], ending[..., None], probabilities * is_word)

    def _limit(self, tokens: Any) -> Any:
        """Returns the limit for a source sentence of m tokens: `floor(1.2 (m - 1) + 10)`.

        T5 gets 2 for 1.2, as its vocabulary has far longer pieces for English than for the rest.
        """
        fifths = 10 if self.system.config.style == "t5" else 6
        return fifths * (tokens - 1) // 5 + 10


def _frame(framing: Framing, config: SystemConfig, tokenizer: Tokenizer) -> Framing:
    """Frames every sentence as `<s> ... </s>`."""
    bos, unused = tokenizer.bos, map(tokenizer.find, (SEPARATOR, "<pad>", "<unk>", "<s>"))
    stand_in = next(token for token in unused if token not in (None, bos))
    is_t5 = config.transformer.style == "t5"  # Its decoder starts with `bos` already.
    if is_t5 or (framing.target_start == tokenizer.eos and not framing.target_before):
        framing = replace(framing, target_start=bos)
    else:  # A language's tag comes first.
        framing = replace(framing, target_before=(*framing.target_before, bos))
    opened = replace(framing, source_before=(*framing.source_before, bos), reopen=(bos,))
    return replace(opened, separator=tokenizer.eos, stand_in=stand_in)


def _stages(config: Config) -> tuple[Config | None, Config]:
    """Plans a first stage on single sentences, unless there is a model to start from."""
    shape, train = config.transformer, config.train
    pretrained = bool(train.init_from or config.backbone.chosen_name)
    if pretrained and shape.sentence_stage:
        raise DemptError(
            "transformer.sentence_stage makes no sense with a model to start from, in "
            "train.init_from or backbone.name."
        )
    share = float(not pretrained) if shape.sentence_stage is None else shape.sentence_stage
    defaults: dict[str, Any] = {
        "word_dropout": 0.1 if share or pretrained else 0.3,
        "loaded_rate_factor": 0.2 if share else 1.0,
    }
    unset = {key: value for key, value in defaults.items() if getattr(shape, key) is None}
    second = replace(config, transformer=replace(shape, **unset))
    if not share:
        return None, second
    steps = train.steps and math.ceil(share * train.steps)
    first = replace(
        config,
        context=replace(config.context, tokens=0),
        transformer=replace(shape, global_layers=0, word_dropout=0.0, loaded_rate_factor=1.0),
        train=replace(train, epochs=share * train.epochs, steps=steps),
    )
    return first, second


DEFINITION = replace(
    transformer.DEFINITION,
    build=GTransformer.of,
    options=(
        "transformer.global_layers",
        "transformer.sentence_stage",
        "transformer.loaded_rate_factor",
    ),
    fixed_context={"policy": "sliding", "many_to_many": True},
    grouping=lambda *_: "chunks",
    frame=_frame,
    stages=_stages,
)
