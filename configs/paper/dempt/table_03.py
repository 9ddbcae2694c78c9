"""Table 3: the share of parameters that each system trains.

An experiment: see docs/reproducing.md. It has not been run at this size.
"""

from typing import Any


def get_config() -> dict[str, Any]:
    return {
        "title": "Table 3: trainable parameters",
        "base": "../llama2_7b.py",
        "pairs": ["zh-en"],
        "config": {"train.steps": 0, "train.valid_sentences": 1},
        "systems": ["mt_lora", "mt_pt", "cmt_pt", "dempt"],
        "test_documents": 1,
        "shaded_documents": 0,
    }
