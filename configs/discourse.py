"""DeMPT and its rivals on English to French examples that need their context.

    dempt train --config configs/discourse.py:dempt_lora

DEMPT_DATA names the folder that holds discourse-en-fr. Every variant starts from the default
translator's prompt, sees the same examples, and reads source context alone.
docs/results.md gives the scores and the times.
"""

import os

from ml_collections import ConfigDict

from dempt_jax import DemptError, preset

#: How many of each kind's training rows are used. Gender has no more.
ROWS = {"pronoun": 560, "gender": 361, "ellipsis": 600}

_LORA = {"prompt.lora_rank": 16}
VARIANTS = {
    "sentence_lora": {"system": "cmt_lora", "context.tokens": 0, "train.batch_tokens": 640},
    "context_lora": {"system": "cmt_lora"},
    "cmt_pt": {"system": "cmt_pt"},
    "mpt": {"system": "mpt"},
    "dempt": {},
    "dempt_lora": _LORA,
    "dempt_lora_merged": _LORA | {"context.merged": True, "train.learning_rate": 1.25e-3},
}


def get_config() -> ConfigDict:
    if "DEMPT_DATA" not in os.environ:
        raise DemptError("Set DEMPT_DATA to the folder that holds discourse-en-fr.")
    folder = os.path.join(os.environ["DEMPT_DATA"], "discourse-en-fr")

    config = preset("smollm3")
    config.data.source_lang = "en"
    config.data.target_lang = "fr"
    for kind, count in ROWS.items():
        config.data.corpora[kind] = {
            "train": {"source": os.path.join(folder, f"{kind}.train.jsonl")},
            "valid": {"source": os.path.join(folder, f"{kind}.valid.jsonl")},
            "sentences": count,
        }
    config.data.max_tokens = 128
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
