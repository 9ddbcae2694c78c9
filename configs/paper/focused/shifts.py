"""Lupo et al. (2022). Ways to choose the shift.

Run it with `dempt experiment`: see docs/reproducing.md. It has not been run at this size.
"""

import runpy
from pathlib import Path
from typing import Any

SHARED = runpy.run_path(f"{Path(__file__).parent}/../../paper_shared.py")


def get_config() -> dict[str, Any]:
    grid = SHARED["focused"]("ru", ["s4to4_corpus_shift_cd", "s4to4_window_shift_cd"])
    base = "../../encoder_decoder/focused.py:ru_s4to4_cd"
    grid["systems"]["s4to4_shift_100_cd"] = {"base": base, "context.shift": 100}
    return grid | {"title": "Ways to choose the shift"}
