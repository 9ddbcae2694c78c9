"""The paper's ablations, and what it leaves untried: --config configs/paper/ablations.py:NAME.

The paper runs them on BLOOMZ-7B1-MT, Chinese to English. Give the corpus with
--config.data.{train,valid}.{source,target}. None of these has been run on the real weights.
"""

from ml_collections import ConfigDict

from dempt_jax import preset

_MANY = {"system": "cmt_pt", "context.many_to_many": True}

VARIANTS = {
    # Table 4
    "merging_1_2": {"system": "mpt", "context.merged": True},
    "merging_1_2_3": {"system": "cmt_pt"},
    # Table 5. To train on true context and test on random, use `decode --context random` instead.
    "random_context": {"context.origin": "random"},
    "random_context_cmt_pt": {"system": "cmt_pt", "context.origin": "random"},
    # Table 10. The two remaining distributions have equal weights in the mixture.
    "no_context_head": {"heads.lambda_context": 0, "heads.lambda_source": 0.5},
    "no_source_head": {"heads.lambda_context": 0.5, "heads.lambda_source": 0},
    # Table 13
    "no_transfer": {"prompt.transfer": False},
    "no_type_embedding": {"prompt.type_embedding": False},
    "no_context": {"context.origin": "sentence"},
    # Table 15
    "many_to_many": _MANY,
    # Not in the paper
    "target_context": {"context.target": True},
    "target_context_cmt_pt": {"system": "cmt_pt", "context.target": True},
    "focused": _MANY
    | {"context.sentences": 3, "context.discount": 0.01, "context.shift": "corpus"},
}


def get_config() -> ConfigDict:
    config = preset("paper")
    config.backbone.name = "bigscience/bloomz-7b1-mt"
    config.data.source_lang, config.data.target_lang = "zh", "en"
    return config
