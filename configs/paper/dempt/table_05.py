"""Table 5: true and random context.

An experiment: see docs/reproducing.md. It has not been run at this size.
"""

from typing import Any


def get_config() -> dict[str, Any]:
    return {
        "title": "Table 5: true and random context",
        "base": "../bloomz_7b1_mt.py",
        "pairs": ["zh-en"],
        "systems": {
            "cmt_pt": {},
            "cmt_pt, random context": {"system": "cmt_pt", "context.origin": "random"},
            "dempt": {},
            "dempt, random context": {"system": "dempt", "context.origin": "random"},
        },
        "metrics": ["bleu", "comet", "blonde"],
    }
