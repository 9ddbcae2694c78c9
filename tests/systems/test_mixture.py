import numpy as np
import pytest

from dempt_jax.models.llm.linear import EmbeddingTable
from dempt_jax.systems.common.mixture import Mixture, probabilities, shortlisted_probabilities


@pytest.mark.parametrize("vocab", [3 * 2050, 4099])
def test_a_vocabulary_in_pieces_gives_the_mixture(vocab):
    rng = np.random.default_rng(0)
    states, head = (
        np.float32(rng.normal(size=(2, 5, 2, 8))),
        np.float32(rng.normal(size=(vocab, 8))),
    )
    masses = np.exp(np.float64(states) @ head.T)
    expected = np.einsum("p,rspv->rsv", [0.3, 0.7], masses / masses.sum(-1, keepdims=True))
    np.testing.assert_allclose(
        probabilities(Mixture(states, (0.3, 0.7)), EmbeddingTable(head)), expected, 1e-4
    )


def test_a_shortlist_mixes_the_likeliest_tokens_and_keeps_the_rest():
    rng, weights, size = np.random.default_rng(0), (0.2, 0.3, 0.5), 6
    states, head = np.float32(rng.normal(size=(3, 8))), np.float32(rng.normal(size=(2000, 8)))
    masses = np.exp(np.float64(states) @ head.T)
    expected = masses[2] / masses[2].sum()
    top = np.argsort(-expected)[:size]
    among = masses[:, top] / masses[:, top].sum(1, keepdims=True)
    expected[top] = np.dot(weights, among) * expected[top].sum()
    mixture = Mixture(states[None, None], weights)
    found = shortlisted_probabilities(mixture, EmbeddingTable(head), size)
    np.testing.assert_allclose(found[0, 0], expected, 1e-4)
