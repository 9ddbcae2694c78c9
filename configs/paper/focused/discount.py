"""Lupo et al. (2022). Accuracy, loss and attention for each discount.

An experiment: see docs/reproducing.md. It has not been run at this size.
"""

from typing import Any


def get_config() -> dict[str, Any]:
    base = "../../encoder_decoder/focused.py:ru_"
    systems = {name: {"base": base + name} for name in ("s4to4",)}
    return {
        "title": "Accuracy, loss and attention for each discount",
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
        "sweep": {"context.discount": [1, 0.9, 0.7, 0.5, 0.3, 0.1, 0.01, 0]},
        "analyses": ["attention"],
    }
