"""Lupo et al. (2022). Windows of sizes unseen in training.

An experiment: see docs/reproducing.md. It has not been run at this size.
"""

from typing import Any


def get_config() -> dict[str, Any]:
    base = "../../encoder_decoder/focused.py:de_"
    systems = {name: {"base": base + name} for name in ("s4to4", "s4to4_cd")}
    return {
        "title": "Windows of sizes unseen in training",
        "pairs": ["en-de"],
        "systems": systems,
        "contrastive": {
            "ContraPro": [
                "contrapro/contrapro.json",
                "contrapro/contrapro.context.en",
                "contrapro/contrapro.context.de",
            ]
        },
        "sweep": {"run.context_sentences": [1, 2, 3, 4, 5, 6]},
    }
