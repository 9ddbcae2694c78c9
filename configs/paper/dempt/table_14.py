"""Table 14: the weight of the context head.

An experiment: see docs/reproducing.md. It has not been run at this size.
"""

from typing import Any


def get_config() -> dict[str, Any]:
    return {
        "title": "Table 14: the weight of the context head",
        "base": "../bloomz_7b1_mt.py",
        "pairs": ["zh-en", "fr-en"],
        "systems": ["dempt"],
        "metrics": ["bleu", "comet", "blonde"],
        "sweep": {"heads.lambda_context": [1 / 3, 1 / 4]},
    }
