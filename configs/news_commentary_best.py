"""The best French to English recipe for two CPU cores: DeMPT with LoRA on SmolLM2-360M.

DEMPT_DATA names the folder that holds news-commentary/fr-en/{train,valid}.{fr,en}. The variant
`sentence` is the same adapter without context, on the same pairs. docs/results.md gives the
scores and the times to expect.
"""

import os

from ml_collections import ConfigDict

from dempt_jax import DemptError, preset

VARIANTS = {"sentence": {"context.tokens": 0, "context.target": False, "train.batch_tokens": 400}}


def get_config() -> ConfigDict:
    if "DEMPT_DATA" not in os.environ:
        raise DemptError("Set DEMPT_DATA to the folder that holds news-commentary/fr-en.")
    folder = os.path.join(os.environ["DEMPT_DATA"], "news-commentary", "fr-en")

    config = preset("laptop")
    config.data.source_lang = "fr"
    config.data.target_lang = "en"
    for split in ("train", "valid"):
        config.data[split].source = os.path.join(folder, f"{split}.fr")
        config.data[split].target = os.path.join(folder, f"{split}.en")
    config.data.sentences = 3000
    config.data.max_tokens = 128
    config.context.tokens = 192
    config.context.target = True
    config.prompt.lora_rank = 16
    # These three are what `--fast` sets.
    config.context.policy = "disjoint"
    config.prompt.context_gradient = False
    config.heads.mixture = "logits"
    config.train.batch_tokens = 768
    config.train.valid_every = 400
    config.train.valid_sentences = 100
    config.train.valid_bleu = False
    return config
