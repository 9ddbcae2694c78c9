"""What a packed int8 matrix stands for."""

import numpy as np
import scipy.linalg

from dempt_jax.models.kernels.native.packing import quantize


def int8_levels(matrix):
    """Rounds `[outputs, inputs]` in the rotated basis, and returns it and its multipliers."""
    padded = np.pad(np.float32(matrix), [(0, 0), (0, -matrix.shape[1] % 64)])
    hadamard = scipy.linalg.hadamard(64, np.float32)
    rotated = (padded.reshape(-1, 64) @ (hadamard / 64)).reshape(padded.shape)
    levels, multiplier = quantize(rotated)
    restored = (np.float64(levels).reshape(-1, 64) @ hadamard).reshape(padded.shape)
    return restored[:, : matrix.shape[1]], multiplier
