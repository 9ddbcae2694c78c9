"""Table 13: DeMPT without its parts.

Run it with `dempt experiment`: see docs/reproducing.md. It has not been run at this size.
"""

import runpy
from pathlib import Path
from typing import Any

SHARED = runpy.run_path(f"{Path(__file__).parent}/../../paper_shared.py")


def get_config() -> dict[str, Any]:
    return SHARED["ANALYSIS"] | {
        "title": "Table 13: DeMPT without its parts",
        "systems": {
            "dempt": {},
            "no transfer layer": {"system": "dempt", "prompt.transfer": False},
            "no type embedding": {"system": "dempt", "prompt.type_embedding": False},
            "no context": {"system": "dempt", "context.origin": "sentence"},
        },
    }
