"""G-Transformer in two stages, small enough to train from scratch in minutes on two cores.

It takes the sample corpus unless you name another. At this size it shows that training works, and
does not learn to translate.
"""

from ml_collections import ConfigDict

from dempt_jax import preset


def get_config() -> ConfigDict:
    config = preset("small")
    config.system = "g_transformer"
    config.transformer.global_layers = 1
    config.train.steps = 300
    return config
