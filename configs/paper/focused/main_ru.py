"""Lupo et al. (2022). Context discounting and shifted positions, into Russian.

An experiment: see docs/reproducing.md. It has not been run at this size.
"""

from typing import Any


def get_config() -> dict[str, Any]:
    base = "../../encoder_decoder/focused.py:ru_"
    systems = {
        name: {"base": base + name} for name in ("base", "s4to4", "s4to4_cd", "s4to4_shift_cd")
    }
    return {
        "title": "Context discounting and shifted positions, into Russian",
        "pairs": ["en-ru"],
        "systems": systems,
        "contrastive": {
            "Voita": [
                "voita/deixis_test.json",
                "voita/lex_cohesion_test.json",
                "voita/ellipsis_infl.json",
                "voita/ellipsis_vp.json",
            ]
        },
        "metrics": ["bleu", "comet"],
    }
