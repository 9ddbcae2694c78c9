"""Draws the sample for direct assessment, and writes a blind sheet for each rater."""

import csv
import io
import json
import random
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dempt_jax.config.schema import Positive, Seed
from dempt_jax.errors import DemptError
from dempt_jax.evaluation.compared_texts import ComparedTexts
from dempt_jax.formats.common.dialect import as_cell
from dempt_jax.outputs import Outputs

#: The file that tells which systems each row is from. Raters must not see it.
KEY = "key.json"
COLUMNS = ("item", "document", "sentence", "source", "reference", "translation", "score", "error")


@dataclass(frozen=True)
class Sampling:
    """The numbers of documents to draw, of sentences to rate in all, and of raters."""

    documents: Positive = 5
    sentences: Positive = 200
    raters: Positive = 2
    seed: Seed = 0


def write_sheets(
    folder: Path, texts: ComparedTexts, names: Sequence[str], sampling: Sampling
) -> int:
    """Writes a sheet for each rater, and the key. Returns the number of sentences drawn.

    Systems that translate a sentence alike share one row.
    """
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise DemptError(f"{folder} is not empty, and may hold ratings. Name a new folder.")
    rng = random.Random(sampling.seed)
    sample, reference = _draw(texts, sampling, rng), texts.references[0]
    items: list[dict[str, Any]] = []
    sheets = {}
    for rater in range(1, sampling.raters + 1):
        rows: list[Sequence[object]] = [COLUMNS]
        for d in rng.sample(list(sample), len(sample)):
            for s in sample[d]:
                translations = [system[d][s] for system in texts.hypotheses]
                shown = list(dict.fromkeys(translations))
                for text in rng.sample(shown, len(shown)):
                    systems = [n for n, other in enumerate(translations) if other == text]
                    items.append({"rater": rater, "place": [d, s], "systems": systems})
                    cells = texts.source[d][s] if texts.source else "", reference[d][s], text
                    rows.append([len(items), d + 1, s + 1, *map(as_cell, cells), "", ""])
        buffer = io.StringIO()
        csv.writer(buffer).writerows(rows)
        # Without a byte order mark, Excel would read it in a legacy encoding.
        sheets[f"rater-{rater}.csv"] = buffer.getvalue().encode("utf-8-sig")
    key = {"format_version": 1, "systems": names, "items": items}
    contents = {folder / name: content for name, content in sheets.items()}
    contents[folder / KEY] = json.dumps(key).encode()
    with Outputs(folder=folder, members=[*contents]).writing() as stage:
        for path, content in contents.items():
            stage.write(path, content)
    return sum(map(len, sample.values()))


def _draw(texts: ComparedTexts, sampling: Sampling, rng: random.Random) -> dict[int, list[int]]:
    """Draws documents, and returns the indices of the sentences to rate in each.

    Each document is taken from its start, so that raters have its context, and all are taken about
    equally far.
    """
    filled = [[s for s, text in enumerate(document) if text] for document in texts.references[0]]
    usable = [d for d, indices in enumerate(filled) if indices]
    drawn = sorted(rng.sample(usable, min(sampling.documents, len(usable))))
    places = sorted((rank, d, s) for d in drawn for rank, s in enumerate(filled[d]))
    return {d: [s for _, other, s in places[: sampling.sentences] if other == d] for d in drawn}
