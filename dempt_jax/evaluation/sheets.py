"""Draws the sample for direct assessment, and writes a blind sheet for each rater."""

import csv
import io
import json
import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dempt_jax.errors import DemptError
from dempt_jax.evaluation.compared_texts import ComparedTexts
from dempt_jax.files import explain_errors, write_whole
from dempt_jax.formats.delimited import as_cell

KEY = "key.json"
COLUMNS = ("item", "document", "sentence", "source", "reference", "translation", "score", "error")


def write_sheets(
    folder: Path,
    texts: ComparedTexts,
    names: Sequence[str],
    documents: int,
    sentences: int,
    raters: int,
    seed: int,
) -> int:
    """Gives the number of sentences. Systems that agree on one share its row."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise DemptError(f"{folder} is not empty, and may hold ratings. Name a new folder.")
    rng = random.Random(seed)
    sample, reference = _draw(texts, documents, sentences, rng), texts.references[0]
    items: list[dict[str, Any]] = []
    sheets = {}
    for rater in range(1, raters + 1):
        rows: list[Sequence[object]] = [COLUMNS]
        for d in rng.sample(list(sample), len(sample)):
            for s in sample[d]:
                given = [system[d][s] for system in texts.hypotheses]
                shown = list(dict.fromkeys(given))
                for text in rng.sample(shown, len(shown)):
                    systems = [number for number, own in enumerate(given) if own == text]
                    items.append({"rater": rater, "place": [d, s], "systems": systems})
                    cells = texts.source[d][s] if texts.source else "", reference[d][s], text
                    rows.append([len(items), d + 1, s + 1, *map(as_cell, cells), "", ""])
        buffer = io.StringIO()
        csv.writer(buffer).writerows(rows)
        # Without the mark, Excel would read it in a legacy encoding.
        sheets[f"rater-{rater}.csv"] = buffer.getvalue().encode("utf-8-sig")
    with explain_errors("make the folder", folder):
        folder.mkdir(parents=True, exist_ok=True)
    key = {"format_version": 1, "systems": names, "items": items}
    for name, content in {**sheets, KEY: json.dumps(key).encode()}.items():
        write_whole(folder / name, content)
    return sum(map(len, sample.values()))


def _draw(
    texts: ComparedTexts, documents: int, sentences: int, rng: random.Random
) -> dict[int, list[int]]:
    """Each document from its start, so that raters have its context, and all about equally far."""
    filled = {
        d: [s for s, text in enumerate(own) if text] for d, own in enumerate(texts.references[0])
    }
    usable = [d for d, own in filled.items() if own]
    drawn = sorted(rng.sample(usable, min(documents, len(usable))))
    places = sorted((rank, d, s) for d in drawn for rank, s in enumerate(filled[d]))[:sentences]
    return {d: [s for _, own, s in places if own == d] for d in drawn}
