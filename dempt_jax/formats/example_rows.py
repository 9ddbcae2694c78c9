"""The keys of JSON Lines whose rows are examples, each with its own context."""

import json
import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from dempt_jax.errors import DemptError
from dempt_jax.text.documents import Document, clean
from dempt_jax.text.example_rows import AnswerKey, OwnContext

#: These hold no text to translate.
OTHER_KEYS = "context", "target_context", "expected", "wrong", "kind"


def are_examples(keys: Collection[str]) -> bool:
    return "context" in keys and "source" in keys


def read_context(row: Mapping[str, Any], place: str) -> OwnContext:
    """Reads a row's context, which is one text or a list of sentences."""
    sources, translations = (_texts(row, key, place) for key in OTHER_KEYS[:2])
    if any(translations) and len(translations) != len(sources):
        raise DemptError(
            f"{place}: 'context' has {len(sources)} text(s), but 'target_context' has "
            f"{len(translations)}. Give each one's translation, or one text on each side."
        )
    return OwnContext(sources, translations if any(translations) else ("",) * len(sources))


def read_answer_key(row: Mapping[str, Any], place: str, default_kind: str) -> AnswerKey | None:
    """Reads the words by which a row is judged, if it expects any."""
    expected, wrong = (
        tuple(word for word in _texts(row, key, place) if re.search(r"\w", word))
        for key in ("expected", "wrong")
    )
    return AnswerKey(expected, wrong, str(row.get("kind") or default_kind)) if expected else None


def format_rows(examples: Iterable[tuple[Document, Document, AnswerKey | None]]) -> str:
    """Writes each example's source, reference and answer key as a line of JSON."""
    rows = (
        {
            "context": source.context.sources,
            "target_context": source.context.translations,
            "source": source[0],
            "reference": reference[0],
            **(key._asdict() if key else {}),
        }
        for source, reference, key in examples
    )
    return "".join(f"{json.dumps(row, ensure_ascii=False)}\n" for row in rows)


def _texts(row: Mapping[str, Any], key: str, place: str) -> tuple[str, ...]:
    value = row.get(key)
    texts = value if isinstance(value, list) else [] if value in (None, "") else [value]
    if not all(isinstance(text, str) and "\0" not in text for text in texts):
        raise DemptError(f"{place}: {key!r} must be a text or a list of texts.")
    return tuple(map(clean, texts))
