"""The DeMPT paper's encoder-decoders: --config configs/encoder_decoder/dempt_paper.py:NAME.

Give the corpus with --config.data.{source_lang,target_lang} and
--config.data.{train,valid}.{source,target}. None of these has been run at its full size.
"""

from ml_collections import ConfigDict

from dempt_jax import preset

_MBART = {
    "backbone.name": "facebook/mbart-large-cc25",
    "transformer.dropout": 0.3,
    "train.learning_rate": 3e-5,
    "train.warmup_steps": 2500,
    "train.label_smoothing": 0.2,
}
_MR = {"system": "mr_transformer", "context.tokens": 1024}
_G = {
    "system": "g_transformer",
    "context.tokens": 512,
    "transformer.dropout": 0.3,
    "decode.beam": 5,
}

VARIANTS = {
    "transformer": {},
    "mr_transformer": _MR,
    "mr_transformer_doc2doc": _MR | {"context.many_to_many": True},
    "g_transformer": _G | {"train.learning_rate": 5e-4},
    "transformer_mbart": _MBART,
    "mr_transformer_mbart": _MR | _MBART | {"context.tokens": 512},
    "g_transformer_mbart": _G | _MBART,
}


def get_config() -> ConfigDict:
    config = preset("transformer")
    config.decode.raw = True
    return config
