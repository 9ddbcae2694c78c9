"""DeMPT on SmolLM2-135M for News-Commentary, French to English, on two CPU cores.

DEMPT_DATA names the folder that holds news-commentary/fr-en/{train,valid}.{fr,en}.
docs/results.md gives the scores and the times to expect.
"""

import os

from ml_collections import ConfigDict

from dempt_jax import DemptError, preset


def get_config() -> ConfigDict:
    if "DEMPT_DATA" not in os.environ:
        raise DemptError("Set DEMPT_DATA to the folder that holds news-commentary/fr-en.")
    folder = os.path.join(os.environ["DEMPT_DATA"], "news-commentary", "fr-en")

    config = preset()
    config.data.source_lang = "fr"
    config.data.target_lang = "en"
    for split in ("train", "valid"):
        config.data[split].source = os.path.join(folder, f"{split}.fr")
        config.data[split].target = os.path.join(folder, f"{split}.en")
    config.context.tokens = 64
    config.context.policy = "shared"
    config.prompt.shots = 2
    config.prompt.transfer_width = 64
    config.heads.width = 128
    config.train.epochs = 0.5
    config.train.batch_tokens = 1024
    config.train.checkpoint_every = 50
    config.train.valid_every = 250
    config.train.valid_sentences = 64
    config.train.keep_best = "loss"  # BLEU on 64 sentences is too noisy to choose by.
    return config
