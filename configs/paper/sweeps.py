"""The paper's sweeps: --config configs/paper/sweeps.py:NAME.

The paper runs them on BLOOMZ-7B1-MT, Chinese to English. Give the corpus with
--config.data.{train,valid}.{source,target}. None of these has been run on the real weights.
"""

import runpy
from pathlib import Path

from ml_collections import ConfigDict

from dempt_jax import preset

SHARED = runpy.run_path(f"{Path(__file__).parent}/../paper_shared.py")

VARIANTS = {
    # Figure 4
    **{
        f"{system}_context_{n}": {"system": system, "context.tokens": n}
        for system in SHARED["CONTEXT_SYSTEMS"]
        for n in SHARED["CONTEXT_TOKENS"]
    },
    # Figure 7
    **{
        f"{system}_prompt_{q}": {"system": system, "prompt.length": q}
        for system in SHARED["PROMPT_SYSTEMS"]
        for q in SHARED["PROMPT_LENGTHS"]
    },
    # Table 12 adds pairs from LDC. Name them in --config.data.corpora.more.train.{source,target}.
    **{
        f"{system}_plus_{n // 1000}k": {"system": system, "data.corpora.more.sentences": n}
        for system in SHARED["CONTEXT_SYSTEMS"]
        for n in SHARED["MORE_SENTENCES"]
    },
    # Table 14
    "lambda_context_quarter": {"heads.lambda_context": 1 / 4},
}


def get_config() -> ConfigDict:
    config = preset("paper")
    config.backbone.name = "bigscience/bloomz-7b1-mt"
    config.data.source_lang, config.data.target_lang = "zh", "en"
    return config
