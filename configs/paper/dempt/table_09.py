"""Table 9: Voita's contrastive sets.

Run it with `dempt experiment`: see docs/reproducing.md. It has not been run at this size.
"""

import runpy
from pathlib import Path
from typing import Any

SHARED = runpy.run_path(f"{Path(__file__).parent}/../../paper_shared.py")


def get_config() -> dict[str, Any]:
    return SHARED["ANALYSIS"] | {
        "title": "Table 9: Voita's contrastive sets",
        "pairs": ["en-ru"],
        "systems": SHARED["PROMPT_SYSTEMS"],
        "metrics": ["bleu"],
        "contrastive": SHARED["CONTRASTIVE"]["ru"],
    }
