"""Lupo et al. (2022). The entropy of attention.

An experiment: see docs/reproducing.md. It has not been run at this size.
"""

from typing import Any


def get_config() -> dict[str, Any]:
    base = "../../encoder_decoder/focused.py:ru_"
    systems = {name: {"base": base + name} for name in ("s4to4", "s4to4_cd", "s4to4_shift_cd")}
    return {
        "title": "The entropy of attention",
        "pairs": ["en-ru"],
        "systems": systems,
        "contrastive": {},
        "analyses": ["attention"],
    }
