"""Lupo et al. (2022). The entropy of attention.

Run it with `dempt experiment`: see docs/reproducing.md. It has not been run at this size.
"""

import runpy
from pathlib import Path
from typing import Any

SHARED = runpy.run_path(f"{Path(__file__).parent}/../../paper_shared.py")


def get_config() -> dict[str, Any]:
    return SHARED["focused"]("ru", ["s4to4", "s4to4_cd", "s4to4_shift_cd"]) | {
        "title": "The entropy of attention",
        "contrastive": {},
        "analyses": ["attention"],
    }
