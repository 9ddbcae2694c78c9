"""Each sentence's scores, which hold none of the data's text, and the table that they give."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from jaxtyping import Int
from sacrebleu.metrics import CHRF

from dempt_jax.evaluation.accuracy import judge, measure_accuracy
from dempt_jax.evaluation.compared_texts import ComparedTexts
from dempt_jax.evaluation.metrics import measure_surface
from dempt_jax.evaluation.significance import Bootstrap, Measured, p_value

KINDS = "pronoun", "gender", "ellipsis"
FOLDER = Path(__file__).parent / "scores"


@dataclass(frozen=True)
class Scores:
    """One system on one split. Its file has the `facts` as JSON, and then a line a sentence."""

    facts: Mapping[str, Any]
    kinds: list[str]
    right: list[bool]
    #: sacreBLEU's counts of character n-grams.
    chrf: Int[np.ndarray, "sentences 18"]

    @classmethod
    def of(cls, texts: ComparedTexts, facts: Mapping[str, Any]) -> Self:
        kinds = [key.kind for key in texts.answer_keys if key]
        (counts,) = measure_surface(CHRF(), texts.sentences()).statistics
        return cls(facts, kinds, judge(texts.answer_keys, texts.hypotheses[0]), counts)

    @classmethod
    def read(cls, path: Path) -> Self:
        facts, *lines = path.read_text("utf-8").splitlines()
        kinds = [line.split()[0] for line in lines]
        numbers = np.array([line.split()[1:] for line in lines], int)
        return cls(json.loads(facts), kinds, (numbers[:, 0] > 0).tolist(), numbers[:, 1:])

    def save(self, system: str, split: str) -> None:
        rows = zip(self.kinds, self.right, self.chrf.tolist(), strict=True)
        lines = (" ".join(map(str, (kind, int(right), *counts))) for kind, right, counts in rows)
        FOLDER.mkdir(exist_ok=True)
        text = "".join(f"{line}\n" for line in (json.dumps(self.facts), *lines))
        (FOLDER / f"{system}.{split}.txt").write_text(text, "utf-8")


def scored(split: str) -> dict[str, Scores]:
    """Returns the saved scores of each system that has some on this split."""
    paths = sorted(FOLDER.glob(f"*.{split}.txt"))
    return {path.name.partition(".")[0]: Scores.read(path) for path in paths}


def table(systems: Mapping[str, Scores], against: str) -> list[list[str]]:
    """Compares the systems that were scored on the same sentences as the baseline.

    The tests are McNemar's for accuracy, and the paired bootstrap for chrF.
    """
    baseline = systems[against]
    rivals = {name: own for name, own in systems.items() if own.kinds == baseline.kinds}
    headings = ["System", *dict.fromkeys(baseline.kinds), "Mean", "p (mean)", "chrF", "p (chrF)"]
    headings += ["Alone", "Parameters", "Training", "Decoding"]
    return [headings, *([name, *_cells(own, baseline)] for name, own in rivals.items())]


def _cells(own: Scores, baseline: Scores) -> Iterator[str]:
    counted = {number: {"kind": kind} for number, kind in enumerate(own.kinds)}
    accuracy = measure_accuracy(counted, own.right, baseline.right)
    for kind in dict.fromkeys(own.kinds):
        yield f"{accuracy['breakdowns']['kind'][kind]['accuracy']:.1f}"
    yield from (f"{accuracy['accuracy']:.1f}", f"{accuracy['p_value']:.2g}")

    def chrf(sums: np.ndarray) -> float:
        return CHRF()._compute_score_from_stats(sums.tolist()).score

    ours, theirs = chrf(own.chrf.sum(0)), chrf(baseline.chrf.sum(0))
    resampled = Bootstrap().resampled(Measured([ours, theirs], [own.chrf, baseline.chrf], chrf, ""))
    yield from (f"{ours:.2f}", f"{p_value(ours - theirs, *resampled):.2g}")
    yield str(own.facts["translated_alone"])
    yield f"{own.facts.get('trainable_parameters', 0):,}"
    for part in ("training", "decoding"):
        yield f"{own.facts.get(f'{part}_cpu_seconds', 0) / 60:.0f} CPU min"
