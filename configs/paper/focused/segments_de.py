"""Lupo et al. (2022). Shifted positions against segment embeddings, into German.

An experiment: see docs/reproducing.md. It has not been run at this size.
"""

from typing import Any


def get_config() -> dict[str, Any]:
    base = "../../encoder_decoder/focused.py:de_"
    systems = {
        name: {"base": base + name}
        for name in ("s4to4_shift_cd", "s4to4_learned_cd", "s4to4_sinusoidal_cd")
    }
    return {
        "title": "Shifted positions against segment embeddings, into German",
        "pairs": ["en-de"],
        "systems": systems,
        "contrastive": {
            "ContraPro": [
                "contrapro/contrapro.json",
                "contrapro/contrapro.context.en",
                "contrapro/contrapro.context.de",
            ]
        },
    }
