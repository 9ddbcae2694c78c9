"""Table 4: merged phases.

An experiment: see docs/reproducing.md. It has not been run at this size.
"""

from typing import Any


def get_config() -> dict[str, Any]:
    return {
        "title": "Table 4: merged phases",
        "base": "../bloomz_7b1_mt.py",
        "pairs": ["zh-en"],
        "systems": {
            "cmt_pt": {},
            "merging 1 and 2": {"system": "mpt", "context.merged": True},
            "mpt": {},
        },
        "metrics": ["bleu", "comet", "blonde"],
    }
