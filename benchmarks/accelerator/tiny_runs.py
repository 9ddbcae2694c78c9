"""Runs the package's commands on tiny random models, with the sample corpus."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from benchmarks.accelerator.job import Failed
from benchmarks.speed.random_backbone import SHAPES, write_random_backbone
from dempt_jax.cli.main import main
from dempt_jax.config.presets import SAMPLE

_RUN = {
    "data.source_lang": "fr",
    "data.target_lang": "en",
    "data.train.source": SAMPLE / "train.fr",
    "data.train.target": SAMPLE / "train.en",
    "context.tokens": 32,
    "train.batch_tokens": 512,
    "train.learning_rate": 0.01,
    "train.log_every": 1,
    "decode.length_ratio": 0.5,
    "decode.length_margin": 4,
}

#: The config keys of a tiny encoder-decoder.
ENCODER_DECODER = {
    "backbone.name": None,
    "transformer.vocabulary": 400,
    "transformer.width": 64,
    "transformer.heads": 2,
    "transformer.mlp_width": 128,
    "transformer.encoder_layers": 1,
    "transformer.decoder_layers": 1,
}


def tiny_llm(folder: Path) -> dict[str, Any]:
    """Writes a tiny Llama, which is the same each time, and returns its config keys."""
    sizes = SHAPES["random-tiny"]
    # At this scale every layer changes the logits, so that an error in any of them shows.
    scale = sizes["hidden_size"] ** -0.5
    write_random_backbone(folder, sizes, sorted(SAMPLE.glob("train.*")), scale=scale)
    return {"backbone.name": folder, "prompt.length": 16}


def dempt(*arguments: str) -> None:
    """Runs a command in this process."""
    if status := main(list(arguments)):
        raise Failed(f"dempt {arguments[0]} ended with status {status}; its log says why.")


def train(keys: Mapping[str, Any], workdir: Path) -> list[dict[str, float]]:
    """Trains or resumes, and returns the metrics of each step in the work folder so far."""
    flags = (f"--config.{key}={value}" for key, value in {**_RUN, **keys}.items())
    dempt("train", "--config=base", "--shared-config", *flags, f"--workdir={workdir}")
    return [*map(json.loads, (workdir / "metrics.jsonl").read_text().splitlines())]
