"""Aligns one document: a coarse alignment guides a linear-chain CRF over links and omissions."""

import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from dempt_jax.data.alignment.evidence import Embed, Evidence, gather_evidence
from dempt_jax.data.alignment.features import Features, Profile
from dempt_jax.data.alignment.lattice import Lattice, Path, Scores, best_path, posterior
from dempt_jax.data.alignment.weights import WITH_ENCODER, WITHOUT_ENCODER

#: A link has up to six sentences, on both sides together.
SHAPES = np.array([(a, b) for a in range(1, 6) for b in range(1, 7 - a)])
_ONE_TO_ONE = SHAPES[:1]
#: A document with at most this many sentences on a side is searched in full.
_SHORT = 48
#: How far the search strays from the coarse alignment: at first, and if that proves too little.
_MARGINS = 6, 24, 96


class Link(NamedTuple):
    """Sentences that translate each other, by number. An omission has none on one side."""

    source: list[int]
    target: list[int]
    #: The model's probability that exactly this link is part of the true alignment.
    score: float


def align_sentences(
    source: Sequence[str],
    target: Sequence[str],
    embed: Embed | None = None,
    weights: Mapping[str, float] | None = None,
) -> list[Link]:
    """Returns the links in order. Each sentence is in exactly one, unless it is empty.

    Without `embed`, anchors and lengths decide. Time and memory are linear in the length.
    """
    sources, targets = ([n for n, text in enumerate(side) if text] for side in (source, target))
    if not (sources and targets):
        return [Link([n], [], 1.0) for n in sources] + [Link([], [n], 1.0) for n in targets]
    weights = weights or (WITH_ENCODER if embed else WITHOUT_ENCODER)
    sides = gather_evidence([source[n] for n in sources], [target[n] for n in targets], embed)
    path = _guide(*sides)
    for margin in _MARGINS:
        lattice = Lattice(path, margin, SHAPES)
        features = Features(*sides, lattice)
        path = best_path(lattice, weigh(features, features.first_profile(), weights))
        scores = weigh(features, features.profile(path), weights)
        path = best_path(lattice, scores)
        if not lattice.confines(path):
            break

    chances = posterior(lattice, scores)
    linked, links = iter(chances.links[features.links_on(path)]), []
    for (i0, j0), (i, j) in itertools.pairwise(path.tolist()):
        chance = chances.target[j0] if i == i0 else chances.source[i0] if j == j0 else next(linked)
        links.append(Link(sources[i0:i], targets[j0:j], min(float(chance), 1.0)))
    return links


def weigh(features: Features, profile: Profile, weights: Mapping[str, float]) -> Scores:
    """Scores every step as the weighted sum of its features."""
    links = np.zeros(features.lattice.before.shape, np.float32)
    for name, values in features.of_links(profile):
        links += weights[name] * values
    source, target = (
        np.sum([weights[name] * values for name, values in features.of_omissions(side)], 0)
        for side in (features.source, features.target)
    )
    opening = sum(weights[name] * value for name, value in features.of_openings(profile))
    return Scores(links=links, source=source, target=target, opening=opening)


def _guide(source: Evidence, target: Evidence) -> Path:
    """Aligns the document roughly, by aligning it at half its length, and so on.

    The idea is that of Vecalign (Thompson and Koehn 2019).
    """
    end = len(source.lengths), len(target.lengths)
    if max(end) <= _SHORT:
        return np.array([(0, 0), end])
    source, target = source.halved(), target.halved()
    lattice = Lattice(_guide(source, target), _MARGINS[0], _ONE_TO_ONE)
    scores = Scores(
        links=Features(source, target, lattice).likeness(),
        source=np.zeros(len(source.lengths)),
        target=np.zeros(len(target.lengths)),
        opening=-0.1,
    )
    return np.minimum(2 * best_path(lattice, scores), end)
