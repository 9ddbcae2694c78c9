"""Named starting points for configs, so that an installed copy needs no checkout."""

import dataclasses
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from dempt_jax.config import default
from dempt_jax.config.schema import Config
from dempt_jax.config.templates import TRANSLATOR
from dempt_jax.errors import DemptError

SAMPLE = Path(__file__).resolve().parent.parent / "sample"

_SAMPLE_DATA = {
    "data.source_lang": "fr",
    "data.target_lang": "en",
    "data.train.source": str(SAMPLE / "train.fr"),
    "data.train.target": str(SAMPLE / "train.en"),
    "data.valid.source": str(SAMPLE / "valid.fr"),
    "data.valid.target": str(SAMPLE / "valid.en"),
}

PRESETS: dict[str, dict[str, Any]] = {
    "base": {},
    "dempt": {
        **_SAMPLE_DATA,
        "context.tokens": 64,
        "prompt.transfer_width": 64,
        "heads.width": 64,
        "train.epochs": 3,
        "train.batch_tokens": 1024,
        "train.log_every": 5,
        "train.checkpoint_every": 25,
    },
    "laptop": {
        "backbone.name": "HuggingFaceTB/SmolLM2-360M",
        "context.tokens": 64,
        "context.policy": "shared",
        "prompt.shots": 2,
        "prompt.transfer_width": 64,
        "heads.width": 128,
        "train.epochs": 1,
        "train.batch_tokens": 1024,
        "train.checkpoint_every": 50,
        "train.valid_every": 250,
        "train.valid_sentences": 64,
        "train.keep_best": "loss",  # BLEU on 64 sentences is too noisy to choose by.
    },
    "smollm3": {
        "backbone.name": default.BACKBONE,
        "backbone.dtype": "int8",
        "prompt.template": TRANSLATOR,
        "prompt.shots": 0,
        "prompt.transfer_width": 64,
        "heads.width": 128,
        **{f"context.{key}": value for key, value in default.CONTEXT.items()},
        "context.merged": True,  # T then sees C, so that step 0 is the default translator.
        **{f"decode.{key}": value for key, value in default.SEARCH.items()},
        "train.epochs": 1,
        "train.batch_tokens": 2048,
        "train.learning_rate": 2e-4,
        "train.checkpoint_every": 20,
        "train.valid_every": 100,
        "train.valid_sentences": 32,
        "train.keep_best": "loss",
    },
    "gpu": {
        "backbone.name": "Qwen/Qwen3-8B",
        "prompt.template": "auto",
        "prompt.transfer_width": 256,
        "heads.width": 512,
        "train.epochs": 1,
        "train.batch_tokens": 8192,
        "train.learning_rate": 2e-4,
        "train.valid_every": 500,
        "train.valid_sentences": 1000,
    },
    "paper": {
        "context.policy": "sliding",
        "prompt.init": "random",
        "train.learning_rate": 5e-5,
        "train.checkpoint_every": 1000,
        "train.valid_every": 10_000,
        "decode.length_penalty": 0.0,
        "decode.length_ratio": 1.0,
        "decode.length_margin": 50,
        "decode.raw": True,
        "mesh.fsdp": -1,
        "mesh.tensor": -1,
    },
    "transformer": {
        "system": "transformer",
        "backbone.name": None,
        "transformer.vocabulary": 30_000,
        "train.steps": 200_000,
        "train.batch_tokens": 8192,
        "train.learning_rate": 1e-4,
        "train.warmup_steps": 4000,
        "train.decay": "inverse_sqrt",
        "train.beta2": 0.98,
        "train.clip_norm": 0.0,
        "train.label_smoothing": 0.1,
        "train.log_every": 100,
        "train.checkpoint_every": 1000,
        "train.valid_every": 2000,
        "train.keep_best": "loss",
        "train.patience": 10,
    },
    "small": {
        **_SAMPLE_DATA,
        "system": "transformer",
        "backbone.name": None,
        "transformer.vocabulary": 2000,
        "transformer.width": 128,
        "transformer.heads": 4,
        "transformer.mlp_width": 256,
        "transformer.encoder_layers": 2,
        "transformer.decoder_layers": 2,
        "transformer.norm": "pre",
        "train.steps": 600,
        "train.batch_tokens": 2048,
        "train.learning_rate": 3e-3,
        "train.beta2": 0.98,
        "train.label_smoothing": 0.1,
        "train.log_every": 50,
        "train.valid_sentences": 64,
        "train.keep_best": "loss",
    },
}


def preset(name: str = "base") -> ConfigDict:
    """Returns every config key, with the values of a preset such as `base`, `dempt` or `paper`."""
    if name not in PRESETS:
        raise DemptError(f"There is no preset {name!r}. Presets: {', '.join(PRESETS)}.")
    # Types and unknown keys are checked later, in one place for files and flags alike.
    config = ConfigDict(dataclasses.asdict(Config()), type_safe=False)
    config.update_from_flattened_dict(PRESETS[name])
    return config
