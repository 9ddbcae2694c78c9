"""Tables 6 and 11, and Figure 6: the translations for `dempt assess`.

Run it with `dempt experiment`: see docs/reproducing.md. It has not been run at this size.
"""

import runpy
from pathlib import Path
from typing import Any

SHARED = runpy.run_path(f"{Path(__file__).parent}/../../paper_shared.py")


def get_config() -> dict[str, Any]:
    return SHARED["ANALYSIS"] | {
        "title": "Tables 6 and 11, and Figure 6: the translations for `dempt assess`",
        "systems": SHARED["CONTEXT_SYSTEMS"],
        "metrics": ["bleu"],
    }
