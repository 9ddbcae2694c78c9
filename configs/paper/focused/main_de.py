"""Lupo et al. (2022). Context discounting and shifted positions, into German.

Run it with `dempt experiment`: see docs/reproducing.md. It has not been run at this size.
"""

import runpy
from pathlib import Path
from typing import Any

SHARED = runpy.run_path(f"{Path(__file__).parent}/../../paper_shared.py")


def get_config() -> dict[str, Any]:
    return SHARED["focused"]("de", SHARED["MAIN_ROWS"]) | {
        "title": "Context discounting and shifted positions, into German",
        "metrics": SHARED["MAIN_METRICS"],
    }
