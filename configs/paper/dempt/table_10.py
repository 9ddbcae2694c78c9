"""Table 10: DeMPT without either head.

An experiment: see docs/reproducing.md. It has not been run at this size.
"""

from typing import Any


def get_config() -> dict[str, Any]:
    return {
        "title": "Table 10: DeMPT without either head",
        "base": "../bloomz_7b1_mt.py",
        "pairs": ["zh-en"],
        "systems": {
            "dempt": {},
            "no context head": {
                "system": "dempt",
                "heads.lambda_context": 0,
                "heads.lambda_source": 0.5,
            },
            "no source head": {
                "system": "dempt",
                "heads.lambda_context": 0.5,
                "heads.lambda_source": 0,
            },
            "mpt": {},
        },
        "metrics": ["bleu", "comet", "blonde"],
    }
