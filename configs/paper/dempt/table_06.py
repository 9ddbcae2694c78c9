"""Tables 6 and 11, and Figure 6: the translations for `dempt assess`.

An experiment: see docs/reproducing.md. It has not been run at this size.
"""

from typing import Any


def get_config() -> dict[str, Any]:
    return {
        "title": "Tables 6 and 11, and Figure 6: the translations for `dempt assess`",
        "base": "../bloomz_7b1_mt.py",
        "pairs": ["zh-en"],
        "systems": ["cmt_pt", "dempt"],
        "metrics": ["bleu"],
    }
