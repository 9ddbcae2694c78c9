"""Figure 7: the length of the prompts.

An experiment: see docs/reproducing.md. It has not been run at this size.
"""

from typing import Any


def get_config() -> dict[str, Any]:
    return {
        "title": "Figure 7: the length of the prompts",
        "base": "../bloomz_7b1_mt.py",
        "pairs": ["zh-en"],
        "systems": ["mt_pt", "cmt_pt", "dempt"],
        "metrics": ["bleu", "comet", "blonde"],
        "sweep": {"prompt.length": [32, 64, 96, 128]},
    }
