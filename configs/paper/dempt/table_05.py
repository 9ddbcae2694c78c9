"""Table 5: true and random context.

Run it with `dempt experiment`: see docs/reproducing.md. It has not been run at this size.
"""

import runpy
from pathlib import Path
from typing import Any

SHARED = runpy.run_path(f"{Path(__file__).parent}/../../paper_shared.py")


def get_config() -> dict[str, Any]:
    return SHARED["ANALYSIS"] | {
        "title": "Table 5: true and random context",
        "systems": {
            "cmt_pt": {},
            "cmt_pt, random context": {"system": "cmt_pt", "context.origin": "random"},
            "dempt": {},
            "dempt, random context": {"system": "dempt", "context.origin": "random"},
        },
    }
