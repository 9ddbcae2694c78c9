"""The rows of Lupo et al. (2022): --config configs/encoder_decoder/focused.py:NAME.

Give the corpus with --config.data.{train,valid}.{source,target}. None of these has been run at its
full size.
"""

from ml_collections import ConfigDict

from dempt_jax import preset

#: For each target language: the shift of positions between sentences, and the length penalty.
_TARGETS = {"ru": (8, 0.1), "de": (21, 0.6)}
_WINDOWS = {"system": "concat", "context.sentences": 3, "context.tokens": 1024}
_DISCOUNTED = _WINDOWS | {"context.discount": 0.01}


def _rows(shift: int) -> dict[str, dict[str, object]]:
    return {
        "base": {},
        "s4to1": _WINDOWS | {"context.many_to_many": False},
        "s4to4": _WINDOWS,
        "s4to4_cd": _DISCOUNTED,
        "s4to4_shift_cd": _DISCOUNTED | {"context.shift": shift},
        "s4to4_corpus_shift_cd": _DISCOUNTED | {"context.shift": "corpus"},
        "s4to4_window_shift_cd": _DISCOUNTED | {"context.shift": "window"},
        "s4to4_learned_cd": _DISCOUNTED | {"context.segment_embedding": "learned"},
        "s4to4_sinusoidal_cd": _DISCOUNTED | {"context.segment_embedding": "sinusoidal"},
    }


VARIANTS = {
    f"{target}_{name}": keys | {"data.target_lang": target, "decode.length_penalty": penalty}
    for target, (shift, penalty) in _TARGETS.items()
    for name, keys in _rows(shift).items()
}


def get_config() -> ConfigDict:
    config = preset("transformer")
    config.data.source_lang = "en"
    config.transformer.dropout = 0.3
    config.train.learning_rate = 9e-4
    config.train.patience = 12
    config.train.average = 5
    config.decode.raw = True
    return config
