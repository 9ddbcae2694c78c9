"""Training and evaluation for Python programs."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from dempt_jax.cli.command import split_list
from dempt_jax.config.parsing import build, flatten
from dempt_jax.config.presets import preset
from dempt_jax.config.schema import FileOptions
from dempt_jax.errors import DemptError
from dempt_jax.evaluation.compared_texts import ComparedTexts, Text
from dempt_jax.evaluation.comparison import METRICS, Comparison
from dempt_jax.files import as_path
from dempt_jax.formats.common.pieces import Side
from dempt_jax.text.documents import Document, as_one_line
from dempt_jax.training.config import load_config

#: A file's name, a list of sentences, or a list of documents.
Texts = str | os.PathLike[str] | Iterable[str] | Iterable[Iterable[str]]


def train(
    config: str | os.PathLike[str] | ConfigDict | Mapping[str, Any],
    workdir: str | os.PathLike[str],
    overrides: Mapping[str, Any] | None = None,
) -> Path:
    """Trains or resumes as `dempt train` does, and returns the model folder.

    `config` is a preset's name, a config file, or the keys themselves, as `preset` returns them or
    as a dict. `overrides` are dotted keys, such as `{"train.steps": 100}`.
    """
    from dempt_jax.training import loop  # It imports JAX.

    keys = flatten(overrides or {})
    if isinstance(config, ConfigDict | Mapping):
        given = flatten(config.to_dict() if isinstance(config, ConfigDict) else config)
        defaults = flatten(preset().to_dict())
        keys = dict(item for item in given.items() if item not in defaults.items()) | keys
        config = "base"
    folder = as_path(workdir)
    if loop.train(load_config(os.fspath(config), keys), folder) is None:
        raise SystemExit(143)  # SIGTERM asked the process to end, and the run is saved.
    return folder / "model"


def evaluate(
    hypotheses: Mapping[str, Texts],
    reference: Texts | None = None,
    *,
    source: Texts | None = None,
    metrics: Sequence[str] = ("bleu", "chrf"),
    source_lang: str | None = None,
    target_lang: str | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Scores each named system, tests it against the first, and returns `evaluate --json`'s result.

    Each text is a file, a list of sentences, or a list of documents. The `options` are those of
    `read_documents`.
    """
    if not isinstance(hypotheses, Mapping) or not hypotheses:
        raise DemptError('Name each system, as in evaluate({"mine": "mine.en"}, "test.en").')
    names = split_list([metrics] if isinstance(metrics, str) else metrics, "metric", METRICS)
    comparison = Comparison(names, target_lang)
    comparison.check(has_source=source is not None, has_reference=reference is not None)
    texts = ComparedTexts.read(
        None if source is None else _text(source),
        [] if reference is None else [_text(reference)],
        [*map(_text, hypotheses.values())],
        Side("source", source_lang, target_lang, build(FileOptions, options)),
        by_sentence=not all(name.startswith("d-") for name in names),
    )
    return comparison.run(texts, list(hypotheses))


def _text(given: Texts) -> Text:
    if isinstance(given, str | os.PathLike):
        return os.fspath(given)
    items: list[Any] = list(given)
    if all(isinstance(item, str) for item in items):  # It takes the reference's documents.
        return [Document([*map(as_one_line, items)], closed=False)]
    return [Document([*map(as_one_line, Document(item))]) for item in items]
