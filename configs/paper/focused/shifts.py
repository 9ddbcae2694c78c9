"""Lupo et al. (2022). Ways to choose the shift.

An experiment: see docs/reproducing.md. It has not been run at this size.
"""

from typing import Any


def get_config() -> dict[str, Any]:
    base = "../../encoder_decoder/focused.py:ru_"
    systems: dict[str, Any] = {
        name: {"base": base + name} for name in ("s4to4_corpus_shift_cd", "s4to4_window_shift_cd")
    }
    systems["s4to4_shift_100_cd"] = {"base": base + "s4to4_cd", "context.shift": 100}
    return {
        "title": "Ways to choose the shift",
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
    }
