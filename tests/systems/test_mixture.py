import numpy as np
import pytest

from dempt_jax.models.llm.linear import EmbeddingTable
from dempt_jax.systems.common.mixture import Mixture, probabilities


@pytest.mark.parametrize("vocab", [3 * 2050, 4099])
def test_a_vocabulary_in_pieces_gives_the_mixture(vocab):
    rng = np.random.default_rng(0)
    states, head = (
        np.float32(rng.normal(size=(2, 3, 2, 8))),
        np.float32(rng.normal(size=(vocab, 8))),
    )
    masses = np.exp(np.float64(states) @ head.T)
    expected = np.einsum("p,rspv->rsv", [0.3, 0.7], masses / masses.sum(-1, keepdims=True))
    np.testing.assert_allclose(
        probabilities(Mixture(states, (0.3, 0.7)), EmbeddingTable(head)), expected, 1e-4
    )
