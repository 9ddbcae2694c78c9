"""Figure 4: the length of the context.

Run it with `dempt experiment`: see docs/reproducing.md. It has not been run at this size.
"""

import runpy
from pathlib import Path
from typing import Any

SHARED = runpy.run_path(f"{Path(__file__).parent}/../../paper_shared.py")


def get_config() -> dict[str, Any]:
    return SHARED["ANALYSIS"] | {
        "title": "Figure 4: the length of the context",
        "systems": SHARED["CONTEXT_SYSTEMS"],
        "sweep": {"context.tokens": SHARED["CONTEXT_TOKENS"]},
    }
