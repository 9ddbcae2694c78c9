"""Systems trained on English to French examples that need their context.

    dempt train --config configs/discourse.py:dempt_lora

DEMPT_DATA names the folder that holds discourse-en-fr. There are two groups of variants, and all
in a group see the same examples:

- DeMPT and its rivals start from the default translator's prompt, and read source context alone.
  `dempt_merged_news` also sees news, which `python -m benchmarks.discourse run NAME` writes.
  `dempt_random` is the control: in training, each example gets another's context.
- Those named `t5_*` train all of t5-small, on pronouns, with one earlier sentence as context
  (three in `t5_4to1`). `python -m benchmarks.discourse run NAME` writes their data, and trains.

docs/results.md gives the scores and the times.
"""

import os
from typing import Any

from ml_collections import ConfigDict

from dempt_jax import DemptError, preset

if "DEMPT_DATA" not in os.environ:
    raise DemptError("Set DEMPT_DATA to the folder that holds discourse-en-fr.")
_FOLDER = os.path.join(os.environ["DEMPT_DATA"], "discourse-en-fr")


def _file(kind: str, split: str) -> dict[str, str]:
    return {"source": os.path.join(_FOLDER, f"{kind}.{split}.jsonl")}


#: How many of each kind's training rows are used. Gender has no more.
_ROWS = {"pronoun": 560, "gender": 361, "ellipsis": 600}
_CORPORA: dict[str, Any] = {
    kind: {"train": _file(kind, "train"), "valid": _file(kind, "valid"), "sentences": rows}
    for kind, rows in _ROWS.items()
}
_LLM = {"data.corpora": _CORPORA, "data.max_tokens": 128}
_LORA = {"prompt.lora_rank": 16}
_MERGED = {"context.merged": True, "train.learning_rate": 1.25e-3}
#: Ordinary documents with the default translator's own translations, which `run` writes.
_NEWS = {"train": {"source": "runs/discourse/news.en", "target": "runs/discourse/news.fr"}}
_ON_LLM: dict[str, dict[str, Any]] = {
    "sentence_lora": {
        "system": "cmt_lora",
        "context.tokens": 0,
        "train.batch_tokens": 640,
        "train.learning_rate": 1.25e-3,
    },
    "context_lora": {"system": "cmt_lora", "train.learning_rate": 1.25e-3},
    "cmt_pt": {"system": "cmt_pt", "train.learning_rate": 5e-4},
    "mpt": {"system": "mpt", "train.learning_rate": 1.25e-3},
    "dempt": {"train.learning_rate": 1.25e-3},
    "dempt_random": {"context.origin": "random", "train.learning_rate": 1.25e-3},
    "dempt_lora": _LORA | {"train.learning_rate": 1.25e-3},
    "dempt_lora_merged": _MERGED | _LORA | {"prompt.context_gradient": False},
    "dempt_merged_news": _MERGED | {"data.corpora": _CORPORA | {"news": _NEWS}},
}

_T5 = {
    "data.train.source": "runs/discourse/windows2.train.jsonl",
    "data.sentences": 4000,
    "backbone.name": "google-t5/t5-small",
    "backbone.dtype": "auto",
    "prompt": preset().prompt.to_dict(),
    "context.policy": "sliding",
    "transformer.dropout": 0.0,  # No example is seen twice.
    "train.checkpoint_every": 100,
}
_TWO_PARTS = {"context.sentences": 1, "context.tokens": 96}
_TWO_TO_TWO = _TWO_PARTS | {"system": "concat", "train.batch_tokens": 1100}
# With the paper's 0.01, so short a run does not learn to write the separator.
_DISCOUNTED = _TWO_TO_TWO | {"context.discount": 0.3}
# The batches' sizes give each system about as many updates.
_ON_T5: dict[str, dict[str, Any]] = {
    "t5_sentence": {"system": "transformer", "train.batch_tokens": 680},
    "t5_2to1": _TWO_TO_TWO | {"context.many_to_many": False, "train.batch_tokens": 880},
    "t5_4to1": {
        "system": "concat",
        "data.train.source": "runs/discourse/windows4.train.jsonl",
        "context.sentences": 3,
        "context.tokens": 96,
        "context.many_to_many": False,
        "train.batch_tokens": 1400,
    },
    "t5_2to2": _TWO_TO_TWO,
    "t5_2to2_discount": _DISCOUNTED,
    "t5_2to2_discount_shift": _DISCOUNTED | {"context.shift": "corpus"},
    "t5_2to2_discount_001": _TWO_TO_TWO | {"context.discount": 0.01},
    "t5_mr": _TWO_TO_TWO | {"system": "mr_transformer", "train.batch_tokens": 1560},
    "t5_g": _TWO_TO_TWO | {"system": "g_transformer", "transformer.word_dropout": 0.0},
}

VARIANTS = {
    **{name: _LLM | keys for name, keys in _ON_LLM.items()},
    **{name: _T5 | keys for name, keys in _ON_T5.items()},
}


def get_config() -> ConfigDict:
    config = preset("smollm3")
    config.data.source_lang = "en"
    config.data.target_lang = "fr"
    config.context.tokens = 96
    config.context.target = False
    config.context.merged = False
    config.decode.beam = 1
    config.train.batch_tokens = 1024
    config.train.learning_rate = 1e-3
    config.train.valid_every = 1000
    config.train.valid_sentences = 16
    config.train.valid_bleu = False
    return config
