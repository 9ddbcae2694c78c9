"""Lupo et al. (2022). Accuracy, loss and attention for each discount.

Run it with `dempt experiment`: see docs/reproducing.md. It has not been run at this size.
"""

import runpy
from pathlib import Path
from typing import Any

SHARED = runpy.run_path(f"{Path(__file__).parent}/../../paper_shared.py")


def get_config() -> dict[str, Any]:
    return SHARED["focused"]("ru", ["s4to4"]) | {
        "title": "Accuracy, loss and attention for each discount",
        "sweep": {"context.discount": [1, 0.9, 0.7, 0.5, 0.3, 0.1, 0.01, 0]},
        "analyses": ["attention"],
    }
