"""Table 3: the share of parameters that each system trains.

Run it with `dempt experiment`: see docs/reproducing.md. It has not been run at this size.
"""

import runpy
from pathlib import Path
from typing import Any

SHARED = runpy.run_path(f"{Path(__file__).parent}/../../paper_shared.py")


def get_config() -> dict[str, Any]:
    return {
        "title": "Table 3: trainable parameters",
        "base": "../llama2_7b.py",
        "pairs": SHARED["ANALYSIS"]["pairs"],
        "config": {"train.steps": 0, "train.valid_sentences": 1},
        "systems": ["mt_lora", "mt_pt", "cmt_pt", "dempt"],
        "test_documents": 1,
        "shaded_documents": 0,
    }
