"""Table 1: BLEU and COMET of all systems.

Run it with `dempt experiment`: see docs/reproducing.md. It has not been run at this size.
"""

import runpy
from pathlib import Path
from typing import Any

SHARED = runpy.run_path(f"{Path(__file__).parent}/../../paper_shared.py")


def get_config() -> dict[str, Any]:
    return SHARED["MAIN_COMPARISON"] | {
        "title": "Table 1: BLEU and COMET of all systems",
        "metrics": SHARED["MAIN_METRICS"],
    }
