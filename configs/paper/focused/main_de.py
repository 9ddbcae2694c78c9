"""Lupo et al. (2022). Context discounting and shifted positions, into German.

An experiment: see docs/reproducing.md. It has not been run at this size.
"""

from typing import Any


def get_config() -> dict[str, Any]:
    base = "../../encoder_decoder/focused.py:de_"
    systems = {
        name: {"base": base + name} for name in ("base", "s4to4", "s4to4_cd", "s4to4_shift_cd")
    }
    return {
        "title": "Context discounting and shifted positions, into German",
        "pairs": ["en-de"],
        "systems": systems,
        "contrastive": {
            "ContraPro": [
                "contrapro/contrapro.json",
                "contrapro/contrapro.context.en",
                "contrapro/contrapro.context.de",
            ]
        },
        "metrics": ["bleu", "comet"],
    }
