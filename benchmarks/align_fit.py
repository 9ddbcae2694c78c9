"""Fits the aligner's weights, and prints them for `dempt_jax/data/alignment/weights.py`.

It maximises the likelihood of the true links in disturbed NTREX and News-Commentary `train`.
"""

import argparse
import itertools
import random
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float
from scipy import optimize

from benchmarks.align_data import MERGED, ROUGH, Case, disturb, news_commentary, ntrex
from dempt_jax.cli.align import DEFAULT_ENCODER
from dempt_jax.data.alignment.aligner import SHAPES
from dempt_jax.data.alignment.evidence import Embed, gather_evidence
from dempt_jax.data.alignment.features import Features
from dempt_jax.data.alignment.lattice import Lattice, Scores, posterior
from dempt_jax.models.sentence_encoder import SentenceEncoder

_MARGIN = 3
#: The precision of the weights' Gaussian prior.
_PENALTY = 1.0
#: A feature whose weight is not fitted: the logarithm of a rate already is a score.
_FIXED = {"merge_rate": 1.0, "omission_rate": 1.0}


def training_cases() -> list[Case]:
    rng, cases = random.Random(1), []
    parts = (
        (ntrex("de-fr")[:30], ROUGH),
        (ntrex("zh-en")[30:42], ROUGH),
        (ntrex("de-en")[42:54], MERGED),
        (news_commentary("fr-en", "train")[:6], MERGED),
        (news_commentary("es-en", "train")[6:12], ROUGH),
    )
    for documents, rates in parts:
        for first in range(0, len(documents), 3):  # NTREX's documents are short.
            pairs = [*itertools.chain.from_iterable(documents[first : first + 3])]
            cases.append(disturb(pairs, rates, rng))
    return cases


class Example:
    """A case's features, as arrays whose last axis has a place for each weight."""

    def __init__(self, case: Case, embed: Embed | None) -> None:
        steps: list[tuple[int, int]] = []
        for linked, run in itertools.groupby(case.links, all):  # The source's omissions go first.
            sizes = [(len(source), len(target)) for source, target in run]
            steps += sizes if linked else sorted(sizes, reverse=True)
        path = np.cumsum([(0, 0), *steps], 0)
        self.lattice = Lattice(path, _MARGIN, SHAPES)
        features = Features(*gather_evidence(case.source, case.target, embed), self.lattice)
        profile = features.profile(path)
        links, openings = dict(features.of_links(profile)), dict(features.of_openings(profile))
        source, target = (
            dict(features.of_omissions(s)) for s in (features.source, features.target)
        )
        self.names = [*links, *source, *openings]

        def table(values: dict, *shape: int) -> Float[np.ndarray, "... weights"]:
            return np.stack([np.broadcast_to(values.get(n, 0.0), shape) for n in self.names], -1)

        self.links = table(links, self.lattice.size, len(SHAPES))
        self.source, self.target = table(source, path[-1, 0]), table(target, path[-1, 1])
        self.opening = table(openings)
        sizes = np.array(steps)
        self.true = (
            self.links[features.links_on(path)].sum(0)
            + self.source[path[:-1, 0][sizes[:, 1] == 0]].sum(0)
            + self.target[path[:-1, 1][sizes[:, 0] == 0]].sum(0)
            + self.opening * sum(not all(step) for step, _ in itertools.groupby(steps))
        )

    def loss(self, weights: Float[np.ndarray, " weights"]) -> Float[np.ndarray, " 1+weights"]:
        """Returns the negative log-likelihood, followed by its gradient."""
        tables = self.links, self.source, self.target, self.opening
        found = posterior(self.lattice, Scores(*(table @ weights for table in tables)))
        expected = sum(np.tensordot(p, t, np.ndim(p)) for p, t in zip(found, tables, strict=False))
        return np.r_[found.log_partition - self.true @ weights, expected - self.true]


def fit(cases: Sequence[Case], embed: Embed | None) -> dict[str, float]:
    examples = [Example(case, embed) for case in cases]
    names = examples[0].names

    def loss(weights: Float[np.ndarray, " weights"]) -> tuple[float, Float[np.ndarray, " weights"]]:
        total = np.sum([example.loss(weights) for example in examples], 0)
        return total[0] + _PENALTY * weights @ weights / 2, total[1:] + _PENALTY * weights

    result = optimize.minimize(
        loss,
        np.array([_FIXED.get(name, 0.0) for name in names]),
        jac=True,
        bounds=[(_FIXED.get(name), _FIXED.get(name)) for name in names],
        options={"maxcor": 30, "ftol": 1e-5},
    )
    return {name: round(float(weight), 2) for name, weight in zip(names, result.x, strict=True)}


def main() -> None:
    argparse.ArgumentParser("python -m benchmarks.align_fit", description=__doc__).parse_args()
    cases = training_cases()
    print("WITH_ENCODER =", fit(cases, SentenceEncoder(DEFAULT_ENCODER)), flush=True)
    print("WITHOUT_ENCODER =", fit(cases, None))


if __name__ == "__main__":
    main()
