"""Figure 4: the length of the context.

An experiment: see docs/reproducing.md. It has not been run at this size.
"""

from typing import Any


def get_config() -> dict[str, Any]:
    return {
        "title": "Figure 4: the length of the context",
        "base": "../bloomz_7b1_mt.py",
        "pairs": ["zh-en"],
        "systems": ["cmt_pt", "dempt"],
        "metrics": ["bleu", "comet", "blonde"],
        "sweep": {"context.tokens": [256, 512, 768, 1024]},
    }
