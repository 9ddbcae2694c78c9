"""Table 15: many-to-one and many-to-many.

Run it with `dempt experiment`: see docs/reproducing.md. It has not been run at this size.
"""

import runpy
from pathlib import Path
from typing import Any

SHARED = runpy.run_path(f"{Path(__file__).parent}/../../paper_shared.py")


def get_config() -> dict[str, Any]:
    return SHARED["ANALYSIS"] | {
        "title": "Table 15: many-to-one and many-to-many",
        "systems": {
            "mt_pt": {},
            "cmt_pt": {},
            "cmt_pt, many-to-many": {"system": "cmt_pt", "context.many_to_many": True},
            "dempt": {},
        },
        "metrics": ["d-bleu", "d-comet", "d-blonde"],
    }
