"""Rounds a matrix to int8 or int4, and lays it out as the native products read it.

Both sides are padded to a multiple of 64. A *panel* has the weights of 16 outputs, as *lines* of 64
bytes: four neighbouring inputs for each output, which is what the CPUs' dot products take.

In int4, a group of 32 inputs has four lines. The low nibbles hold its first 16 inputs, the high
ones the rest, and each is its weight plus 8. Each output has an int8 scale for the group. In both
formats, an output's float multiplier is applied after the product.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int8

PANEL, QUAD, PADDING, INT4_GROUP = 16, 4, 64, 32
_INT4_ZERO = 8


class Packing(NamedTuple):
    """The arrays of one packed matrix."""

    weights: Int8[np.ndarray, "panels lines 16 4"]
    #: It has no groups in int8.
    scales: Int8[np.ndarray, "panels groups 16"]
    multiplier: Float[np.ndarray, " outputs"]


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
    panels, width = _padded(outputs) // PANEL, _padded(inputs)
    groups = width // INT4_GROUP if bits == 4 else 0
    return [(panels, width // QUAD * bits // 8, PANEL, QUAD), (panels, groups, PANEL), (outputs,)]


def pack(matrix: Float[np.ndarray, "outputs inputs"], bits: int) -> Packing:
    """Packs a matrix in 8 or 4 bits. It may be given in parts of a multiple of 64 outputs."""
    outputs = len(matrix)
    padded = np.pad(matrix, [(0, _padded(size) - size) for size in matrix.shape])
    if bits == 8:
        stored, multiplier = quantize(padded)
        scales = stored[:, :0]
    else:
        levels, scales, multiplier = quantize_groups(padded.reshape(len(padded), -1, INT4_GROUP))
        low, high = np.split(levels + _INT4_ZERO, 2, axis=2)
        stored = (low | high << 4).reshape(len(padded), -1)
    panels = len(padded) // PANEL
    quads = stored.view(np.int32).reshape(panels, PANEL, -1)  # Moving whole quads is faster.
    weights = np.ascontiguousarray(quads.mT)[..., None].view(np.int8)
    return Packing(weights, scales.reshape(panels, PANEL, scales.shape[1]).mT, multiplier[:outputs])


def _padded(size: int) -> int:
    return -(-size // PADDING) * PADDING
