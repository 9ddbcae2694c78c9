"""Table 13: DeMPT without its parts.

An experiment: see docs/reproducing.md. It has not been run at this size.
"""

from typing import Any


def get_config() -> dict[str, Any]:
    return {
        "title": "Table 13: DeMPT without its parts",
        "base": "../bloomz_7b1_mt.py",
        "pairs": ["zh-en"],
        "systems": {
            "dempt": {},
            "no transfer layer": {"system": "dempt", "prompt.transfer": False},
            "no type embedding": {"system": "dempt", "prompt.type_embedding": False},
            "no context": {"system": "dempt", "context.origin": "sentence"},
        },
        "metrics": ["bleu", "comet", "blonde"],
    }
