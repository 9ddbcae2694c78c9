"""Table 15: many-to-one and many-to-many.

An experiment: see docs/reproducing.md. It has not been run at this size.
"""

from typing import Any


def get_config() -> dict[str, Any]:
    return {
        "title": "Table 15: many-to-one and many-to-many",
        "base": "../bloomz_7b1_mt.py",
        "pairs": ["zh-en"],
        "systems": {
            "mt_pt": {},
            "cmt_pt": {},
            "cmt_pt, many-to-many": {"system": "cmt_pt", "context.many_to_many": True},
            "dempt": {},
        },
        "metrics": ["d-bleu", "d-comet", "d-blonde"],
    }
