"""Lays a matrix out as the native products read it: in float32, bfloat16, int8 or int4.

Both sides are padded to a multiple of 64. A *panel* has the weights of 16 outputs, as *lines* of 64
bytes. A line has a 32-bit *word* for each output, which holds its weights for neighbouring inputs:
one float32, two bfloat16, or the four int8 that the CPUs' dot products take.

In int8, each 64 inputs are *rotated*: multiplied by a Hadamard matrix, whose inverse the weights
have absorbed. That spreads an outlier over its group, in the inputs and in the weights, and so
rounding either costs less. Weights in int4 gain nothing from it.

In int4, a group of 32 inputs has four lines. The low nibbles hold its first 16 inputs, the high
ones the rest, and each is its weight plus 8. Each output has an int8 scale for the group. In both
integer formats, an output's float multiplier is applied after the product.
"""

import functools
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
from jaxtyping import Float, Int8, Int32

PANEL, PADDING, INT4_GROUP = 16, 64, 32
#: The float formats, by their bits.
FLOATS: dict[int, Any] = {32: np.float32, 16: ml_dtypes.bfloat16}
#: Its square is 64 times the identity.
HADAMARD = functools.reduce(np.kron, [np.array([[1, 1], [1, -1]], np.float32)] * 6)
_INT4_ZERO = 8


class Packing(NamedTuple):
    """The arrays of one packed matrix."""

    words: Int32[np.ndarray, "panels lines 16"]
    #: It has groups only in int4.
    scales: Int8[np.ndarray, "panels groups 16"]
    #: It is all ones for floats.
    multiplier: Float[np.ndarray, " outputs"]


#: The types of a `Packing`'s arrays.
DTYPES: tuple[np.dtype, ...] = np.dtype("int32"), np.dtype("int8"), np.dtype("float32")


def quantize(
    matrix: Float[np.ndarray, "outputs inputs"],
) -> tuple[Int8[np.ndarray, "outputs inputs"], Float[np.ndarray, " outputs"]]:
    """Rounds each row to 255 levels, and returns the integers and each row's multiplier."""
    matrix = matrix.astype(np.float32)
    multiplier = np.maximum(np.abs(matrix).max(1), 1e-30) / 127
    return np.rint(matrix / multiplier[:, None]).astype(np.int8), multiplier


def quantize_groups(
    matrix: Float[np.ndarray, "outputs groups 32"],
) -> tuple[
    Int8[np.ndarray, "outputs groups 32"],
    Int8[np.ndarray, "outputs groups"],
    Float[np.ndarray, " outputs"],
]:
    """Rounds each group to the levels -8 to 7. Returns them, their scales, and the multipliers."""
    matrix = matrix.astype(np.float32)
    # The scale's sign gives the level -8 to the weight that is furthest from zero.
    extreme = np.take_along_axis(matrix, np.abs(matrix).argmax(2, keepdims=True), 2)[..., 0]
    scales, multiplier = quantize(extreme / -_INT4_ZERO)
    steps = np.where(scales == 0, np.inf, scales * multiplier[:, None])
    levels = np.rint(matrix / steps[..., None]).clip(-_INT4_ZERO, _INT4_ZERO - 1)
    return levels.astype(np.int8), scales, multiplier


def packed_shapes(inputs: int, outputs: int, bits: int) -> list[tuple[int, ...]]:
    """Returns the shapes of a `Packing`'s arrays."""
    panels, width = padded(outputs) // PANEL, padded(inputs)
    groups = width // INT4_GROUP if bits == 4 else 0
    return [(panels, width * bits // 32, PANEL), (panels, groups, PANEL), (outputs,)]


def pack(matrix: Float[np.ndarray, "outputs inputs"], bits: int) -> Packing:
    """Packs a matrix in so many bits. It may be given in parts of a multiple of 64 outputs."""
    whole = np.pad(matrix, [(0, padded(size) - size) for size in matrix.shape])
    scales: np.ndarray = np.zeros((len(whole), 0), np.int8)
    multiplier = np.ones(len(whole), np.float32)
    if bits in FLOATS:
        stored = whole.astype(FLOATS[bits], copy=False)
    elif bits == 8:
        rotated = whole.astype(np.float32).reshape(-1, len(HADAMARD)) @ (HADAMARD / len(HADAMARD))
        stored, multiplier = quantize(rotated.reshape(whole.shape))
    else:
        levels, scales, multiplier = quantize_groups(whole.reshape(len(whole), -1, INT4_GROUP))
        low, high = np.split(levels + _INT4_ZERO, 2, axis=2)
        stored = (low | high << 4).reshape(len(whole), -1)
    panels = len(whole) // PANEL
    words = np.ascontiguousarray(stored).view(np.int32).reshape(panels, PANEL, -1).mT
    scales = scales.reshape(panels, PANEL, scales.shape[1]).mT
    return Packing(words, scales, multiplier[: len(matrix)])


def padded(size: int) -> int:
    return -(-size // PADDING) * PADDING
