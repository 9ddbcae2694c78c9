"""Measures each possible link and omission. The aligner scores them by weighted sums of these."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from dempt_jax.data.alignment.evidence import Evidence, Vectors
from dempt_jax.data.alignment.lattice import Lattice, Path

#: A value for the link of each shape that ends in each cell, or something that broadcasts to that.
PerLink = Float[np.ndarray, "#cells #shapes"]

_ROWS_AT_ONCE = 64
#: The variance of a translation's length for each character, from Gale and Church (1993).
_LENGTH_VARIANCE = 6.8
#: Added to squared norms, so that one chance anchor does not make two sentences alike.
_ANCHOR_DAMPING = 2.0
#: A document's own links count against this many imagined ones that have the default `Profile`.
_PRIOR_LINKS = 10


class Profile(NamedTuple):
    """How a document was translated. The defaults serve until a first alignment says more."""

    #: Target characters for each source character.
    ratio: float
    #: The shares of links that join sentences, and that follow an omission.
    merges: float = 0.15
    omissions: float = 0.05
    #: The mean cosine of a link's embeddings.
    cosine: float = 0.75


class Products(NamedTuple):
    """For each link, the dot product of its two sides' vectors, and their squared norms."""

    dot: PerLink
    source: PerLink
    target: PerLink

    def cosine(self, damping: float = 1e-6) -> PerLink:
        return self.dot / np.sqrt((self.source + damping) * (self.target + damping))


class Features:
    """The features of the steps in a lattice."""

    def __init__(self, source: Evidence, target: Evidence, lattice: Lattice) -> None:
        self.source, self.target, self.lattice = source, target, lattice
        sizes = lattice.shapes.T
        self._lengths = (
            _group_sums(source.lengths, sizes[0])[lattice.i],
            _group_sums(target.lengths, sizes[1])[lattice.j],
        )
        self._cosines = {}
        for name in source.vectors:
            products = _products(source.vectors[name], target.vectors[name], lattice)
            if name == "anchors":
                self._shared = np.sqrt(np.maximum(products.dot, 0) + 1) - 1
                distance = products.source + products.target - 2 * products.dot
                self._unshared = np.sqrt(np.maximum(distance, 0) + 1) - 1
            self._cosines[name] = products.cosine(_ANCHOR_DAMPING if name == "anchors" else 1e-6)

    def first_profile(self) -> Profile:
        """Guesses the ratio of lengths. Omissions bias that of sums, and merges that of means."""
        source, target = self.source.lengths, self.target.lengths
        guesses = 1, target.sum() / source.sum(), target.mean() / source.mean()
        return Profile(ratio=float(np.median(guesses)))

    def profile(self, path: Path) -> Profile:
        """Estimates the profile from an alignment."""
        prior, steps = self.first_profile(), np.diff(path, axis=0)
        links, linked = self.links_on(path), steps.min(1) > 0

        def mean(total: float, default: float) -> float:
            return float((total + _PRIOR_LINKS * default) / (linked.sum() + _PRIOR_LINKS))

        source, target = (lengths[links] for lengths in self._lengths)
        ratio = np.median(np.r_[target / source, [prior.ratio] * (_PRIOR_LINKS // 2)])
        cosines = self._cosines.get("meaning")
        return Profile(
            ratio=float(ratio),
            merges=mean((steps.max(1) > 1).sum(), prior.merges),
            omissions=mean((linked[1:] & ~linked[:-1]).sum(), prior.omissions),
            cosine=prior.cosine if cosines is None else mean(cosines[links].sum(), prior.cosine),
        )

    def links_on(self, path: Path) -> tuple[Int[np.ndarray, " links"], Int[np.ndarray, " links"]]:
        """Returns the cell and the shape of each link on a path, as an index into a `PerLink`."""
        matches = (np.diff(path, axis=0)[:, None] == self.lattice.shapes).all(2)
        steps, shapes = np.nonzero(matches)
        return self.lattice.cell(*path[steps + 1].T), shapes

    def likeness(self) -> PerLink:
        """Returns a rough measure that also suits whole passages. Unrelated ones get about 0."""
        agreement = np.exp(-self._length_error(self.first_profile().ratio))
        return sum(self._cosines.values()) + 0.2 * agreement

    def of_links(self, profile: Profile) -> Iterator[tuple[str, PerLink]]:
        """Yields each feature of the links, by name."""
        lattice, (a, b) = self.lattice, self.lattice.shapes.T.astype(np.float32)
        joins = a + b - 2
        yield "link", np.ones_like(joins)
        yield "joins", joins
        yield "merge", np.minimum(joins, 1)
        yield "merge_rate", np.minimum(joins, 1) * np.float32(np.log(profile.merges))
        yield "many_to_many", np.minimum(a, b) - 1

        size = np.log((self._lengths[0] + self._lengths[1]) / 200)
        yield "size", size
        yield "length_error", np.log1p(self._length_error(profile.ratio))

        source, target = self.source.runs_on, self.target.runs_on
        last = np.r_[0, source][lattice.i, None], np.r_[0, target][lattice.j, None]
        inner = _group_sums(source, lattice.shapes[:, 0])[lattice.i] - last[0].astype(np.float32)
        inner += _group_sums(target, lattice.shapes[:, 1])[lattice.j] - last[1]
        yield "runs_on", inner
        yield "unlike_ends", (last[0] != last[1]).astype(np.float32)

        yield "anchors", self._cosines["anchors"]
        yield "shared_anchors", self._shared
        yield "unshared_anchors", self._unshared
        if (cosine := self._cosines.get("meaning")) is not None:
            relative = cosine / max(profile.cosine, 0.5)
            yield "meaning", relative
            yield "meaning_by_size", relative * size
            yield "close_meaning", -np.log(1.05 - np.minimum(cosine, 1))

    @staticmethod
    def of_omissions(side: Evidence) -> Iterator[tuple[str, Float[np.ndarray, " sentences"]]]:
        """Yields each feature of omitting one of a side's sentences, by name."""
        yield "omission", np.ones(len(side.lengths))
        yield "omitted_size", np.log(side.lengths.astype(float) / 100)

    @staticmethod
    def of_openings(profile: Profile) -> Iterator[tuple[str, float]]:
        """Yields each feature of starting a run of omissions, by name."""
        yield "opening", 1.0
        yield "omission_rate", float(np.log(profile.omissions))

    def _length_error(self, ratio: float) -> PerLink:
        """Returns the squared difference of the two sides' lengths, in units of its variance."""
        source, target = self._lengths[0] * ratio**0.5, self._lengths[1] / ratio**0.5
        return np.square(source - target) / (_LENGTH_VARIANCE * (source + target) / 2)


def _group_sums(
    values: Float[np.ndarray, " sentences"], sizes: Int[np.ndarray, " shapes"]
) -> Float[np.ndarray, "sentences+1 shapes"]:
    """Sums the values of the last `size` sentences before each position."""
    totals = np.r_[0, np.cumsum(values, dtype=float)]
    ends = np.maximum(np.arange(len(totals)), 1)[:, None]  # No link ends at 0; this avoids 0 / 0.
    return (totals[ends] - totals[np.maximum(ends - sizes, 0)]).astype(np.float32)


def _products(source: Vectors, target: Vectors, lattice: Lattice) -> Products:
    """Computes the products of the groups' summed vectors from those of single sentences."""
    (a, b), longest = lattice.shapes.T, lattice.shapes.max()
    dots = np.zeros((lattice.size, len(a)), np.float32)
    for first in range(0, len(lattice.rows), _ROWS_AT_ONCE):
        last = min(first + _ROWS_AT_ONCE, len(lattice.rows)) - 1
        top, left = max(first - longest, 0), max(lattice.first[first] - longest, 0)
        block = _dots(source[top:last], target[left : lattice.last[last]])
        totals = np.pad(block.cumsum(0, float).cumsum(1), ((1, 0), (1, 0)))
        cells = slice(lattice.starts[first], lattice.starts[last + 1])
        i, j = lattice.i[cells, None] - top, lattice.j[cells, None] - left
        i0, j0 = np.maximum(i - a, 0), np.maximum(j - b, 0)
        dots[cells] = totals[i, j] - totals[i0, j] - totals[i, j0] + totals[i0, j0]
    return Products(dots, _norms(source, a)[lattice.i], _norms(target, b)[lattice.j])


def _dots(source: Vectors, target: Vectors) -> Float[np.ndarray, "sources targets"]:
    dots = source @ target.T
    return dots if isinstance(dots, np.ndarray) else dots.toarray()


def _norms(
    vectors: Vectors, sizes: Int[np.ndarray, " shapes"]
) -> Float[np.ndarray, "sentences+1 shapes"]:
    """Returns the squared norm of the sum of the last `size` vectors before each position."""
    count = vectors.shape[0]
    norms = np.zeros((count + 1, sizes.max() + 1), np.float32)
    added = np.zeros(count)  # What a sentence adds to the squared norm of the group before it.
    for lag in range(min(sizes.max(), count)):
        added[lag:] += (2 if lag else 1) * (vectors[lag:] * vectors[: count - lag]).sum(axis=1)
        norms[1:, lag + 1] = norms[:-1, lag] + added
    return np.maximum(norms[:, sizes], 0)
