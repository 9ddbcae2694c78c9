"""Table 9: Voita's contrastive sets.

An experiment: see docs/reproducing.md. It has not been run at this size.
"""

from typing import Any


def get_config() -> dict[str, Any]:
    return {
        "title": "Table 9: Voita's contrastive sets",
        "base": "../bloomz_7b1_mt.py",
        "pairs": ["en-ru"],
        "systems": ["mt_pt", "cmt_pt", "dempt"],
        "metrics": ["bleu"],
        "contrastive": {
            "Voita": [
                "voita/deixis_test.json",
                "voita/lex_cohesion_test.json",
                "voita/ellipsis_infl.json",
                "voita/ellipsis_vp.json",
            ]
        },
    }
