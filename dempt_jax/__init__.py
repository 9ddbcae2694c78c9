"""Document-level machine translation with frozen open LLMs.

The names in `__all__` are the public API. Every submodule is private.
"""

import importlib
from typing import TYPE_CHECKING, Any

from dempt_jax.errors import DemptError
from dempt_jax.text.documents import Document
from dempt_jax.translation.records import Record

if TYPE_CHECKING:
    from dempt_jax.config.presets import preset
    from dempt_jax.decoding.scoring import SentenceScore
    from dempt_jax.formats.corpus import read_documents
    from dempt_jax.research import evaluate, train
    from dempt_jax.systems.custom import CustomSystem
    from dempt_jax.translator import Translator

__all__ = [
    "CustomSystem",
    "DemptError",
    "Document",
    "Record",
    "SentenceScore",
    "Translator",
    "evaluate",
    "preset",
    "read_documents",
    "train",
]

# Imported on first use, so that `--help` and `evaluate` do not wait for JAX.
_LAZY = {
    "CustomSystem": "systems.custom",
    "evaluate": "research",
    "train": "research",
    "preset": "config.presets",
    "read_documents": "formats.corpus",
    "SentenceScore": "decoding.scoring",
    "Translator": "translator",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_LAZY[name]}"), name)
