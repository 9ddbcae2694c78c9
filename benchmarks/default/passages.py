"""The starts of News-Commentary's documents, and a table of how well systems translate them."""

import json
import os
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sacrebleu.metrics import BLEU, CHRF

from dempt_jax import read_documents
from dempt_jax.evaluation.significance import Bootstrap, Measured, p_value
from dempt_jax.text.languages import Languages

DIRECTIONS = ("fr", "en"), ("de", "en"), ("en", "fr"), ("en", "de")
SENTENCES = 10
#: The translation of each passage.
Output = list[list[str]]


class Passage(NamedTuple):
    """The first `SENTENCES` of one document."""

    languages: Languages
    sources: Sequence[str]
    references: Sequence[str]


def passages(split: str, languages: Languages, count: int) -> list[Passage]:
    """Takes later documents for the direction out of English, so that the two share none."""
    (other,) = {*languages} - {"en"}
    folder = Path(os.environ["DEMPT_DATA"], "news-commentary", f"{other}-en")
    sides = [read_documents(folder / f"{split}.{code}") for code in languages]
    pairs = [pair for pair in zip(*sides, strict=True) if len(pair[0]) >= SENTENCES]
    first = count * (languages[0] == "en")
    return [
        Passage(languages, source.sentences[:SENTENCES], target.sentences[:SENTENCES])
        for source, target in pairs[first : first + count]
    ]


def kept(path: Path, translate: Callable[[], Output]) -> tuple[Output, float]:
    """Returns an output and its seconds. It translates only if `path` does not have them."""
    if not path.exists():
        started, output = time.perf_counter(), translate()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps({"seconds": time.perf_counter() - started, "output": output}))
    stored = json.loads(path.read_bytes())
    return stored["output"], stored["seconds"]


def score_rows(texts: Sequence[Passage], outputs: Mapping[str, Output]) -> list[list[str]]:
    """Gives each system's chrF by direction, and its means. p tests chrF against the first."""
    directions = list(dict.fromkeys(text.languages for text in texts))
    owners = np.array([directions.index(text.languages) for text in texts for _ in text.sources])
    references = [[sentence for text in texts for sentence in text.references]]

    def measured(metric: CHRF | BLEU) -> tuple[Measured, list[list[float]]]:
        def by_direction(sums: np.ndarray) -> list[float]:
            rows = sums.reshape(len(directions), -1).tolist()
            return [metric._compute_score_from_stats(row).score for row in rows]

        statistics = []
        for output in outputs.values():
            sentences = [sentence for passage in output for sentence in passage]
            counts = np.array(metric._extract_corpus_statistics(sentences, references))
            # Each direction has columns of its own, so that a resample's sum keeps them apart.
            apart = np.eye(len(directions), dtype=int)[owners][:, :, None] * counts[:, None]
            statistics.append(apart.reshape(len(counts), -1))
        scores = [by_direction(rows.sum(0)) for rows in statistics]
        means = np.mean(scores, 1).tolist()
        return Measured(means, statistics, lambda s: float(np.mean(by_direction(s))), ""), scores

    (chrf, scores), (bleu, _) = measured(CHRF()), measured(BLEU())
    resampled = Bootstrap().resampled(chrf)
    rows = [["System", *map("-".join, directions), "Mean", "p", "Mean BLEU"]]
    for n, name in enumerate(outputs):
        p = p_value(chrf.scores[n] - chrf.scores[0], resampled[n], resampled[0])
        cells = [f"{score:.2f}" for score in (*scores[n], chrf.scores[n])]
        rows.append([name, *cells, f"{p:.3f}" * bool(n), f"{bleu.scores[n]:.2f}"])
    return rows
