"""Table 8: the time that decoding takes.

An experiment: see docs/reproducing.md. It has not been run at this size.
"""

from typing import Any


def get_config() -> dict[str, Any]:
    return {
        "title": "Table 8: the time that decoding takes",
        "base": "../bloomz_7b1_mt.py",
        "pairs": ["zh-en"],
        "systems": ["mt_pt", "cmt_pt", "mpt", "dempt"],
        "metrics": ["bleu"],
    }
