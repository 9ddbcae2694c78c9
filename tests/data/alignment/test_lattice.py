import numpy as np
import pytest
from scipy.special import logsumexp

from dempt_jax.data.alignment.lattice import Lattice, Scores, best_path, posterior

SHAPES = np.array([(1, 1), (1, 2), (2, 1), (2, 2)])


def every_alignment(cells, scores, end, at=(0, 0), last=None):
    """Yields each path's score and its steps, as the cell that each reaches and its shape."""
    if at == end:
        yield 0.0, []
    for number, step in enumerate([*map(tuple, SHAPES.tolist()), (1, 0), (0, 1)]):
        i, j = at[0] + step[0], at[1] + step[1]
        if (i, j) not in cells or (last, step) == ((0, 1), (1, 0)):
            continue
        if all(step):
            own = scores.links[cells[i, j], number]
        else:
            own = scores.source[i - 1] if step[0] else scores.target[j - 1]
            own += scores.opening * (step != last)
        for score, rest in every_alignment(cells, scores, end, (i, j), step):
            yield own + score, [(i, j, number), *rest]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("guide", "margin"),
    [([(0, 0), (4, 3)], 0), ([(0, 0), (1, 4)], 2), ([(0, 0), (1, 1), (2, 2), (3, 4), (5, 5)], 0)],
)
def test_it_equals_a_search_of_every_alignment(guide, margin, seed):
    lattice, rng, end = (
        Lattice(np.array(guide), margin, SHAPES),
        np.random.default_rng(seed),
        guide[-1],
    )
    sizes = (lattice.size, len(SHAPES)), end[0], end[1], None
    scores = Scores(*(rng.normal(size=size) for size in sizes))
    cells = {cell: n for n, cell in enumerate(zip(lattice.i, lattice.j, strict=True))}
    paths = [*every_alignment(cells, scores, end)]
    assert best_path(lattice, scores)[1:].tolist() == [[i, j] for i, j, _ in max(paths)[1]]

    total = logsumexp([score for score, _ in paths])
    links, source, target, runs = np.zeros(sizes[0]), np.zeros(end[0]), np.zeros(end[1]), 0
    for score, steps in paths:
        chance, last = np.exp(score - total), None
        for i, j, number in steps:
            if number < len(SHAPES):
                links[cells[i, j], number] += chance
            else:
                table, index = (source, i) if number == len(SHAPES) else (target, j)
                table[index - 1] += chance
                runs += chance * (number != last)
            last = number
    expected = links, source, target, runs, total
    for found, true in zip(posterior(lattice, scores), expected, strict=True):
        np.testing.assert_allclose(found, true, atol=1e-9)
