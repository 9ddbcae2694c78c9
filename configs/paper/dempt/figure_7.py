"""Figure 7: the length of the prompts.

Run it with `dempt experiment`: see docs/reproducing.md. It has not been run at this size.
"""

import runpy
from pathlib import Path
from typing import Any

SHARED = runpy.run_path(f"{Path(__file__).parent}/../../paper_shared.py")


def get_config() -> dict[str, Any]:
    return SHARED["ANALYSIS"] | {
        "title": "Figure 7: the length of the prompts",
        "systems": SHARED["PROMPT_SYSTEMS"],
        "sweep": {"prompt.length": SHARED["PROMPT_LENGTHS"]},
    }
