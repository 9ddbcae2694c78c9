"""Cuts each pronoun row's context down to its last sentences, for concatenation's windows.

The data's context is a passage of about five sentences. Concatenation needs those just before the
source, each with its own translation.
"""

import json
from pathlib import Path

import sentencex


def write_windows(rows: Path, output: Path, earlier: int, *, only_aligned: bool) -> Path:
    """Writes the rows with up to `earlier` sentences of context to `output`, and returns that path.

    `only_aligned` leaves out a row whose context has another number of sentences than its
    translation, as their last ones may then not belong together.
    """
    lines = []
    for row in map(json.loads, rows.read_bytes().splitlines()):
        english, french = _sentences("en", row["context"]), _sentences("fr", row["target_context"])
        if len(english) == len(french) or not only_aligned:
            context = english[-earlier:]
            translations = french[-len(context) :] if len(french) >= len(context) else []
            last = {"context": context, "target_context": translations}
            lines.append(json.dumps(row | last, ensure_ascii=False) + "\n")
    output.parent.mkdir(parents=True, exist_ok=True)
    output.write_text("".join(lines), "utf-8")
    return output


def _sentences(language: str, passage: str) -> list[str]:
    return [text.strip() for text in sentencex.segment(language, passage) if text.strip()]
