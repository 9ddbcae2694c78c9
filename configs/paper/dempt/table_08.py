"""Table 8: the time that decoding takes.

Run it with `dempt experiment`: see docs/reproducing.md. It has not been run at this size.
"""

import runpy
from pathlib import Path
from typing import Any

SHARED = runpy.run_path(f"{Path(__file__).parent}/../../paper_shared.py")


def get_config() -> dict[str, Any]:
    return SHARED["ANALYSIS"] | {
        "title": "Table 8: the time that decoding takes",
        "systems": ["mt_pt", "cmt_pt", "mpt", "dempt"],
        "metrics": ["bleu"],
    }
