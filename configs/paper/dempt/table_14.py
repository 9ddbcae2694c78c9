"""Table 14: the weight of the context head.

Run it with `dempt experiment`: see docs/reproducing.md. It has not been run at this size.
"""

import runpy
from pathlib import Path
from typing import Any

SHARED = runpy.run_path(f"{Path(__file__).parent}/../../paper_shared.py")


def get_config() -> dict[str, Any]:
    return SHARED["ANALYSIS"] | {
        "title": "Table 14: the weight of the context head",
        "pairs": ["zh-en", "fr-en"],
        "systems": ["dempt"],
        "sweep": {"heads.lambda_context": [1 / 3, 1 / 4]},
    }
