"""Table 12: more training data. DEMPT_MORE names a folder with the further train.zh and train.en.

Run it with `dempt experiment`: see docs/reproducing.md. It has not been run at this size.
"""

import os
import runpy
from pathlib import Path
from typing import Any

SHARED = runpy.run_path(f"{Path(__file__).parent}/../../paper_shared.py")


def get_config() -> dict[str, Any]:
    folder = os.environ.get("DEMPT_MORE", "data/more")
    files = {"source": f"{folder}/train.zh", "target": f"{folder}/train.en"}
    return SHARED["ANALYSIS"] | {
        "title": "Table 12: more training data",
        "config": {"data.corpora.more.train": files},
        "systems": SHARED["CONTEXT_SYSTEMS"],
        "sweep": {"data.corpora.more.sentences": SHARED["MORE_SENTENCES"]},
    }
