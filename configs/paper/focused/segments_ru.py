"""Lupo et al. (2022). Shifted positions against segment embeddings, into Russian.

Run it with `dempt experiment`: see docs/reproducing.md. It has not been run at this size.
"""

import runpy
from pathlib import Path
from typing import Any

SHARED = runpy.run_path(f"{Path(__file__).parent}/../../paper_shared.py")


def get_config() -> dict[str, Any]:
    return SHARED["focused"]("ru", SHARED["SEGMENT_ROWS"]) | {
        "title": "Shifted positions against segment embeddings, into Russian",
    }
