"""Trains a system on the generated documents, and counts the words that it gets right."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.context_task.generator import Story
from dempt_jax import Translator
from dempt_jax.text.documents import format_documents
from dempt_jax.training.config import load_config
from dempt_jax.training.loop import train

TARGET = {"context.target": True}
#: The systems on a frozen LLM, by their name in the results, with the config keys that set each.
ROWS: dict[str, dict[str, Any]] = {
    **{name: {"system": name} for name in ("dempt", "mpt", "cmt_pt", "mt_pt", "mt_lora")},
    **{f"{name}+target": {"system": name} | TARGET for name in ("dempt", "cmt_pt")},
}
_SMALL = {
    "backbone.name": None,
    "transformer.width": 32,
    "transformer.heads": 2,
    "transformer.mlp_width": 64,
    "transformer.encoder_layers": 1,
    "transformer.decoder_layers": 1,
    "transformer.norm": "pre",
    "transformer.dropout": 0,
    "train.steps": 1000,
    "train.batch_tokens": 512,
    "train.learning_rate": 5e-3,
    "train.log_every": 100,
    "train.checkpoint_every": 1000,
}
#: The encoder-decoders, with all their config keys.
FROM_SCRATCH: dict[str, dict[str, Any]] = {
    name: _SMALL | {"system": name}
    for name in ("transformer", "concat", "mr_transformer", "g_transformer")
}


def trained(stories: Sequence[Story], keys: Mapping[str, Any], workdir: Path) -> Translator:
    """Trains a model on the `stories` with the config `keys`, and loads it."""
    workdir.mkdir(parents=True, exist_ok=True)
    data = {"data.source_lang": "fr", "data.target_lang": "en"}
    sides = {"source": [s.source for s in stories], "target": [s.target() for s in stories]}
    for side, documents in sides.items():
        (workdir / side).write_text(format_documents(documents), encoding="utf-8")
        data[f"data.train.{side}"] = str(workdir / side)
    train(load_config("base", data | dict(keys)), workdir)
    return Translator.load(workdir)


def pronouns(translator: Translator, stories: Sequence[Story], **options: Any) -> float:
    """Returns the percentage of translations whose last sentence opens with the right pronoun."""
    translations = translator.translate([s.source for s in stories], raw=True, **options)
    right = [t[-1].startswith(f"{s.pronoun} ") for s, t in zip(stories, translations, strict=True)]
    return 100 * float(np.mean(right))


def nouns(translator: Translator, stories: Sequence[Story]) -> float:
    """Returns the percentage of last sentences that score higher with the consistent noun.

    The model is given the earlier translations. If it wrote them itself, it could be consistent
    without any context, by always choosing the same wording.
    """
    sources = [s.source for s in stories]

    def last(consistent: bool) -> np.ndarray:
        scores = translator.score(sources, [s.target(consistent) for s in stories])
        return np.array([s.logprob for s in scores])[np.cumsum([*map(len, sources)]) - 1]

    return 100 * float(np.mean(last(True) > last(False)))
