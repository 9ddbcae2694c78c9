import numpy as np
import pytest

from dempt_jax.models.top_k import top_k


# Too few for blocks; blocks of 128; smaller blocks that divide it; a prime, which is padded.
@pytest.mark.parametrize("size", [100, 2048, 3000, 2003])
def test_the_greatest_are_those_of_a_full_sort(size):
    x = np.random.default_rng(size).permutation(6 * size).reshape(2, 3, size).astype(np.float32)
    x[0, 0, -4:] += x.size  # All in the last block.
    values, indices = top_k(-1 - x.max() + x, 4)
    np.testing.assert_array_equal(indices, np.argsort(-x)[..., :4])
    np.testing.assert_array_equal(values, np.sort(-1 - x.max() + x)[..., :-5:-1])
