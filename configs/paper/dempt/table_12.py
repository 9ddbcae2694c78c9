"""Table 12: more training data. DEMPT_MORE names a folder with the further train.zh and train.en.

An experiment: see docs/reproducing.md. It has not been run at this size.
"""

import os
from typing import Any


def get_config() -> dict[str, Any]:
    folder = os.environ.get("DEMPT_MORE", "data/more")
    files = {"source": f"{folder}/train.zh", "target": f"{folder}/train.en"}
    return {
        "title": "Table 12: more training data",
        "base": "../bloomz_7b1_mt.py",
        "pairs": ["zh-en"],
        "config": {"data.corpora.more.train": files},
        "systems": ["cmt_pt", "dempt"],
        "sweep": {"data.corpora.more.sentences": [200_000, 400_000, 700_000]},
        "metrics": ["bleu", "comet", "blonde"],
    }
