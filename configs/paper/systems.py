"""The LLM rows of the paper's Tables 1 and 2, and MSP: --config configs/paper/systems.py:NAME.

Give the corpus with --config.data.{source_lang,target_lang} and
--config.data.{train,valid}.{source,target}. None of these has been run on the real weights.
"""

import runpy
from pathlib import Path

from ml_collections import ConfigDict

from dempt_jax import preset

SHARED = runpy.run_path(f"{Path(__file__).parent}/../paper_shared.py")

_BACKBONES = {"llama": "meta-llama/Llama-2-7b-hf", "bloomz": "bigscience/bloomz-7b1-mt"}
_SYSTEMS = {name: {"system": name} for name in SHARED["LLM_SYSTEMS"]}
_SYSTEMS["msp"] = {"system": "msp", "prompt.length": 128}

VARIANTS = {
    f"{short}_{name}": keys | {"backbone.name": backbone}
    for short, backbone in _BACKBONES.items()
    for name, keys in _SYSTEMS.items()
}


def get_config() -> ConfigDict:
    config = preset("paper")
    config.backbone.name = _BACKBONES["llama"]
    return config
