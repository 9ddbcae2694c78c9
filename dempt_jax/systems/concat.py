"""Sliding windows of K sentences, and focused concatenation (Lupo et al. 2022).

With `context.many_to_many` it translates all K sentences, and otherwise only the last.
"""

from dataclasses import replace

from dempt_jax.config.schema import SystemConfig
from dempt_jax.models.seq2seq.t5 import SENTINEL
from dempt_jax.models.seq2seq.vocabulary import SEPARATOR
from dempt_jax.systems import transformer
from dempt_jax.systems.common.separators import WINDOW_OPTIONS
from dempt_jax.text.framing import Framing
from dempt_jax.text.tokenizer import Tokenizer


def _frame(framing: Framing, config: SystemConfig, tokenizer: Tokenizer) -> Framing:
    """Adds the separator. A pretrained model has none, so a sentinel or its start token serves."""
    choices = (*map(tokenizer.find, (SEPARATOR, SENTINEL)), tokenizer.bos)
    return replace(framing, separator=next(token for token in choices if token is not None))


DEFINITION = replace(
    transformer.DEFINITION,
    options=(
        "context.origin",
        "context.many_to_many",
        "context.segment_embedding",
        *WINDOW_OPTIONS,
    ),
    fixed_context={"policy": "sliding"},
    default_context={"many_to_many": True, "sentences": 3},
    grouping=lambda *_: "windows",
    frame=_frame,
)
