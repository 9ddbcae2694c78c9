"""Table 1: BLEU and COMET of all systems.

An experiment: see docs/reproducing.md. It has not been run at this size.
"""

from typing import Any


def get_config() -> dict[str, Any]:
    plain = ["transformer", "mr_transformer", "g_transformer"]
    systems = {
        name: {"base": f"../../encoder_decoder/dempt_paper.py:{name}"}
        for name in (*plain, *(f"{name}_mbart" for name in plain))
    }
    systems |= {
        f"{backbone} {name}": {"base": f"../systems.py:{backbone}_{name}"}
        for backbone in ("llama", "bloomz")
        for name in ("mt_lora", "mt_pt", "cmt_pt", "mpt", "dempt")
    }
    return {
        "title": "Table 1: BLEU and COMET of all systems",
        "pairs": ["zh-en", "fr-en", "de-en", "es-en", "ru-en"],
        "systems": systems,
        "metrics": ["bleu", "comet"],
    }
