"""Lupo et al. (2022). Windows of sizes unseen in training.

Run it with `dempt experiment`: see docs/reproducing.md. It has not been run at this size.
"""

import runpy
from pathlib import Path
from typing import Any

SHARED = runpy.run_path(f"{Path(__file__).parent}/../../paper_shared.py")


def get_config() -> dict[str, Any]:
    return SHARED["focused"]("de", ["s4to4", "s4to4_cd"]) | {
        "title": "Windows of sizes unseen in training",
        "sweep": {"run.context_sentences": [1, 2, 3, 4, 5, 6]},
    }
