"""Dynamic programming over monotone alignments: the best one, and the probability of each link.

The cell (i, j) stands for the first i source and the first j target sentences. An alignment is a
path from (0, 0) to the last cell, whose steps are links and omissions. Where both sides omit
sentences, the source's come first, so that each alignment has only one path.
"""

import itertools
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

#: The cells (i, j) that an alignment passes, in order.
Path = Int[np.ndarray, "steps 2"]


class Lattice:
    """The cells within `margin` sentences of a guiding path, numbered row by row.

    `shapes` lists the kinds of link, as numbers of source and target sentences. The number `size`
    stands for any cell outside the lattice.
    """

    def __init__(self, guide: Path, margin: int, shapes: Int[np.ndarray, "shapes 2"]) -> None:
        self.shapes, (sources, targets) = shapes, guide[-1]
        rows = np.arange(sources + 1)
        before = np.maximum(np.searchsorted(guide[:, 0], rows - margin) - 1, 0)
        after = np.minimum(np.searchsorted(guide[:, 0], rows + margin, "right"), len(guide) - 1)
        #: Each row's first and last column.
        self.first = np.maximum(guide[before, 1] - margin, 0)
        self.last = np.minimum(guide[after, 1] + margin, targets)
        widths = self.last - self.first + 1
        #: The number of each row's first cell, and then the number of cells.
        self.starts = np.r_[0, np.cumsum(widths)]
        self.size = int(self.starts[-1])
        #: Each cell's row and column.
        self.i = np.repeat(rows, widths)
        self.j = np.arange(self.size) - (self.starts[:-1] - self.first)[self.i]
        self.rows = [slice(*ends) for ends in itertools.pairwise(self.starts.tolist())]
        #: For each cell and shape, the other end of a link that ends there, or starts there.
        self.before = np.stack([self.cell(self.i - a, self.j - b) for a, b in shapes], 1)
        self.after = np.stack([self.cell(self.i + a, self.j + b) for a, b in shapes], 1)
        self.above, self.below = self.cell(self.i - 1, self.j), self.cell(self.i + 1, self.j)

    def cell(self, i: Int[np.ndarray, " n"], j: Int[np.ndarray, " n"]) -> Int[np.ndarray, " n"]:
        """Returns the numbers of the cells (i, j)."""
        row = np.clip(i, 0, len(self.first) - 1)
        inside = (row == i) & (self.first[row] <= j) & (j <= self.last[row])
        return np.where(inside, self.starts[row] + j - self.first[row], self.size).astype(np.int32)

    def confines(self, path: Path) -> bool:
        """Whether the path comes near an edge of the lattice, beyond which may lie a better one."""
        i, j = path.T
        low = (self.first[i] > 0) & (j - self.first[i] < 2)
        return bool((low | (self.last[i] < self.last[-1]) & (self.last[i] - j < 2)).any())


class Scores(NamedTuple):
    """The score of each step. An alignment's probability is proportional to `exp` of their sum."""

    #: Of the link that ends in a cell.
    links: Float[np.ndarray, "cells shapes"]
    #: Of omitting a sentence.
    source: Float[np.ndarray, " sources"]
    target: Float[np.ndarray, " targets"]
    #: Added once for each run of omissions on one side.
    opening: float


class Posterior(NamedTuple):
    """The probability of each step in `Scores`, and the expected number of runs of omissions."""

    links: Float[np.ndarray, "cells shapes"]
    source: Float[np.ndarray, " sources"]
    target: Float[np.ndarray, " targets"]
    openings: float
    log_partition: float


def best_path(lattice: Lattice, scores: Scores) -> Path:
    """Finds the alignment with the highest score (Viterbi)."""
    link, down, right, total = _forward(lattice, scores, np.maximum)
    cell, cells = lattice.size - 1, []
    options = link[cell], down[cell], right[cell]
    while cell:
        cells.append(cell)
        step = np.argmax(options)
        if step == 0:
            starts = lattice.before[cell]
            cell = starts[np.argmax(total[starts] + scores.links[cell])]
            options = link[cell], down[cell], right[cell]
        elif step == 1:
            cell = lattice.above[cell]
            options = link[cell] + scores.opening, down[cell], -np.inf
        else:
            cell -= 1
            options = link[cell] + scores.opening, down[cell] + scores.opening, right[cell]
    cells = [0, *reversed(cells)]
    return np.stack([lattice.i[cells], lattice.j[cells]], 1)


def posterior(lattice: Lattice, scores: Scores) -> Posterior:
    """Sums over all alignments, for the probability of each step (forward-backward)."""
    link, down, right, total = _forward(lattice, scores, np.logaddexp)
    log_partition = total[lattice.size - 1]
    # The scores of the rest of the path: after each kind of step, and from a new run of omissions.
    from_link, from_down, from_right, new_down, new_right = np.full((5, lattice.size + 1), -np.inf)
    omitted, shapes = np.r_[0, np.cumsum(scores.target)], np.arange(len(lattice.shapes))
    for i, row in reversed(list(enumerate(lattice.rows))):
        if i == len(scores.source):
            linking = np.where(lattice.j[row] == len(scores.target), 0, -np.inf)
        else:
            ends = lattice.after[row]
            steps = scores.links[np.minimum(ends, lattice.size - 1), shapes]
            linking = np.logaddexp.reduce(steps + from_link[ends], 1)
            new_down[row] = scores.source[i] + from_down[lattice.below[row]]
        sums = omitted[lattice.j[row]]
        onward = np.logaddexp.accumulate((linking + sums)[::-1])[::-1]
        from_right[row] = onward - sums
        new_right[row][:-1] = onward[1:] - sums[:-1] + scores.opening
        in_row = np.logaddexp(linking, new_right[row])
        from_down[row] = np.logaddexp(in_row, new_down[row])
        from_link[row] = np.logaddexp(in_row, new_down[row] + scores.opening)

    def chance(score: Float[np.ndarray, " slots"]) -> Float[np.ndarray, " cells"]:
        return np.exp(score[:-1] - log_partition)

    opened = chance(link + scores.opening + new_down) + chance(np.logaddexp(link, down) + new_right)
    links = total[lattice.before] + scores.links + (from_link[:-1, None] - log_partition)
    return Posterior(
        links=np.exp(links),
        source=np.bincount(lattice.i, chance(down + from_down))[1:],
        target=np.bincount(lattice.j, chance(right + from_right))[1:],
        openings=float(opened.sum()),
        log_partition=float(log_partition),
    )


def _forward(lattice: Lattice, scores: Scores, add: np.ufunc) -> Float[np.ndarray, "4 slots"]:
    """Scores the paths to each cell, combining alternatives with `add`.

    The four results are for paths that end in a link, in a source omission, in a target omission,
    and in any of them. A last slot, for the cells outside, is minus infinity.
    """
    link, down, right, total = table = np.full((4, lattice.size + 1), -np.inf)
    link[0] = 0
    omitted = np.r_[0, np.cumsum(scores.target)]
    for i, row in enumerate(lattice.rows):
        if i:
            above = lattice.above[row]
            link[row] = add.reduce(total[lattice.before[row]] + scores.links[row], 1)
            down[row] = add(link[above] + scores.opening, down[above]) + scores.source[i - 1]
        entering, sums = add(link[row], down[row]), omitted[lattice.j[row]]
        right[row][1:] = add.accumulate(entering - sums)[:-1] + sums[1:] + scores.opening
        total[row] = add(entering, right[row])
    return table
