"""Table 10: DeMPT without either head.

Run it with `dempt experiment`: see docs/reproducing.md. It has not been run at this size.
"""

import runpy
from pathlib import Path
from typing import Any

SHARED = runpy.run_path(f"{Path(__file__).parent}/../../paper_shared.py")


def get_config() -> dict[str, Any]:
    return SHARED["ANALYSIS"] | {
        "title": "Table 10: DeMPT without either head",
        "systems": {
            "dempt": {},
            "no context head": {
                "system": "dempt",
                "heads.lambda_context": 0,
                "heads.lambda_source": 0.5,
            },
            "no source head": {
                "system": "dempt",
                "heads.lambda_context": 0.5,
                "heads.lambda_source": 0,
            },
            "mpt": {},
        },
    }
