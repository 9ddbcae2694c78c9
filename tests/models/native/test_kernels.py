"""Holds the native kernels to NumPy and PyTorch: on this CPU, under sanitizers, and on Arm."""

import os

import numpy as np
import pytest
import torch

from dempt_jax.models.kernels.native import library
from dempt_jax.models.kernels.native.packing import FLOATS, pack, quantize_groups
from dempt_jax.models.kernels.native.step_attention import narrow
from tests.models.native.int8 import int8_levels
from tests.models.native.runners import ThroughDriver, ThroughXla, built_driver, require

#: Rows, inputs and outputs: around the edges of a tile, a group, a panel, a task and a block.
SHAPES = [(1, 1, 1), (2, 33, 17), (3, 64, 16), (7, 130, 65), (13, 95, 200), (389, 200, 700)]


@pytest.fixture(scope="module", params=[*library.INSTRUCTION_SETS, "sanitized", "emulated-arm"])
def kernels(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("driver")
    if request.param == "emulated-arm":
        require("qemu-aarch64")
        options = "-DCMAKE_SYSTEM_NAME=Linux", "-DCMAKE_SYSTEM_PROCESSOR=aarch64"
        options += "-DCMAKE_BUILD_TYPE=Release", "-DCMAKE_EXE_LINKER_FLAGS=-static"
        driver = built_driver(folder, "aarch64-linux-gnu-g++", *options)
        return ThroughDriver(["qemu-aarch64", "-cpu", "max", driver, "neon_dot"])
    if not os.environ.get("CI") and not library.chosen_instructions():
        pytest.skip("the native kernels are not in use")
    supported = library.supported_instructions()
    if request.param == "sanitized":
        flags = "-DCMAKE_CXX_FLAGS=-fsanitize=address,undefined -fno-sanitize-recover=all"
        return ThroughDriver([built_driver(folder, "c++", flags), supported[0]])
    if request.param not in supported:
        pytest.skip("this CPU lacks that instruction set")
    return ThroughXla(request.param)


def levels(matrix, bits):
    """Returns what a packed matrix stands for, before its multipliers, as [outputs, inputs]."""
    if bits in FLOATS:
        return np.float64(matrix.astype(FLOATS[bits]))
    if bits == 8:
        return int8_levels(matrix)[0]
    padded = np.pad(matrix, [(0, 0), (0, -matrix.shape[1] % 32)])
    whole, scales, _ = quantize_groups(padded.reshape(len(matrix), -1, 32))
    return (np.float64(whole) * scales[..., None]).reshape(len(matrix), -1)[:, : matrix.shape[1]]


def error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize("bits", [32, 16, 8, 4])
def test_products_on_odd_shapes(kernels, bits):
    wide, rounded = {8: (5e-5, 0.01), 4: (0.01, 0.01)}.get(bits, (1e-6, 1e-6))
    rng = np.random.default_rng(0)
    for rows, inputs, outputs in SHAPES:
        matrix = rng.normal(size=(outputs, inputs))
        x, back = (np.float32(rng.normal(size=(rows, n))) for n in (inputs, outputs))
        packed, whole = (pack(matrix, bits), (inputs, outputs)), levels(matrix, bits)
        for rounds, bound in (False, wide), (True, rounded):
            assert error(kernels.multiply(x, *packed, False, rounds), x @ whole.T) < bound
            assert error(kernels.multiply(back, *packed, True, rounds), back @ whole) < bound


@pytest.mark.parametrize("bits", [8, 4])
@pytest.mark.parametrize("rounds", [False, True])
def test_the_largest_sums_do_not_overflow(kernels, bits, rounds):
    matrix = np.ones((4, 640)) * [[1], [-1], [1], [-1]]
    matrix[2:, ::32] *= -1.1  # The other weights of these groups get int4's highest level.
    x = np.float32(np.ones((2, 640)) * [[1], [-1]])
    if bits == 8:  # These are all ones once they are rotated.
        matrix, x = (a * (np.arange(640) % 64 == 0) for a in (matrix, x))
    found = kernels.multiply(x, pack(matrix, bits), (640, 4), rounds=rounds)
    np.testing.assert_allclose(found, x @ levels(matrix, bits).T, 1e-6)


def test_no_pattern_of_inputs_overflows_a_sum_of_16_bits(kernels):
    """The transposed product rotates no input, so any signs and sizes can meet extreme weights."""
    rng = np.random.default_rng(0)
    matrix = np.zeros((64, 128))
    matrix[:, 0], matrix[:, 64] = 1, rng.choice([-1, 1], 64)  # Rotated, every weight is extreme.
    sizes = rng.integers(0, 40, (300, 64)) * (rng.random((300, 64)) < rng.random((300, 1)))
    x = np.float32(np.concatenate([sizes * s for s in (1, -1, matrix[:, 64], -matrix[:, 64])]))
    whole = levels(matrix, 8)
    found = kernels.multiply(x, pack(matrix, 8), (128, 64), True, rounds=True)
    assert (abs(found - x @ whole) <= 0.03 * abs(x).sum(1, keepdims=True) * whole.max()).all()


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("zeros", [[0], [1, 2, 5], [7], range(8)], ids=str)
def test_rows_of_zeros_leave_the_others_in_place(kernels, zeros, transposed):
    rng = np.random.default_rng(0)
    packed = pack(rng.normal(size=(70, 70)), 8), (70, 70)
    x = np.float32(rng.normal(size=(8, 70)))
    x[:, :-1] *= np.arange(8)[:, None] != 3  # This row has only its last input.
    kept = np.isin(np.arange(8), zeros, invert=True)[:, None]
    expected = kernels.multiply(x, *packed, transposed) * kept
    np.testing.assert_array_equal(kernels.multiply(x * kept, *packed, transposed), expected)
    assert expected[3].any() == kept[3]


@pytest.mark.parametrize("bits", [8, 4])
def test_a_large_input_costs_only_its_group_precision(kernels, bits):
    rng = np.random.default_rng(0)
    matrix, x = rng.normal(size=(20, 256)), np.float32(rng.normal(size=(3, 256)))
    matrix[:, :64], x[:, 0] = 0, 1e6
    found = kernels.multiply(x, pack(matrix, bits), (256, 20), rounds=True)
    assert error(found, x @ levels(matrix, bits).T) < 0.01


@pytest.mark.parametrize("bits", [32, 16, 8, 4])
@pytest.mark.parametrize("transposed", [False, True])
def test_a_row_depends_on_neither_other_rows_nor_threads(kernels, bits, transposed):
    rng = np.random.default_rng(0)
    packed = pack(rng.normal(size=(600, 600)), bits), (600, 600)
    x = np.float32(rng.normal(size=(115, 600)))
    x[5], x[6, 70], x[7, 3] = 0, np.nan, np.inf
    together = kernels.multiply(x, *packed, transposed, rounds=True)
    assert not together[5].any() and not np.isfinite(together[6:8]).any()
    for rows in (slice(4, 5), slice(109, 112)):
        alone = kernels.multiply(x[rows], *packed, transposed, rounds=True, threads=1)
        np.testing.assert_array_equal(alone, together[rows])


@pytest.mark.parametrize(("queries", "group", "size"), [(1, 1, 3), (1, 4, 64), (5, 3, 38)])
def test_attention_over_shared_and_masked_segments(kernels, queries, group, size):
    rng, batch, kv_heads = np.random.default_rng(0), 3, 2
    query = np.float32(rng.normal(size=(batch, queries, kv_heads * group, size)))

    def segment(rows, visible):
        drawn = rng.normal(size=(2, rows, kv_heads, visible.shape[2], size))
        keys, values = np.float32(drawn.astype(FLOATS[16]))
        return keys.mT, values, visible

    cache = (rng.random((batch, queries, 70)) < 0.6) & (np.arange(70) < [[[0]], [[41]], [[70]]])
    segments = [segment(1, np.ones((1, 1, 19), bool)), segment(batch, cache)]
    segments.append(segment(batch, np.eye(queries, dtype=bool)[None]))

    def joined(part, axis):
        return np.concatenate([s[part].repeat(batch // len(s[part]), 0) for s in segments], axis)

    visible = np.concatenate(
        [np.broadcast_to(s[2], (batch, queries, s[2].shape[2])) for s in segments], 2
    )
    scores = np.einsum("bqhd,bhdk->bqhk", np.float64(query), joined(0, 3).repeat(group, 1))
    masses = np.exp(scores) * visible[:, :, None]
    weights = masses / masses.sum(-1, keepdims=True)
    expected = np.einsum("bqhk,bhkd->bqhd", weights, joined(1, 2).repeat(group, 1))
    segments[1] = *(np.asarray(narrow(x)) for x in segments[1][:2]), cache
    found = kernels.attend(query, segments)
    np.testing.assert_allclose(found, expected, 0, 3e-5)
    np.testing.assert_array_equal(found, kernels.attend(query, segments, threads=1))


def packed_row(rng, lengths, prefix, heads, size):
    """Draws two rows of causal sequences after a shared prefix, with two heads of keys."""
    sequence = np.arange(len(lengths)).repeat(lengths)
    own = (sequence[:, None] == sequence) & np.tri(len(sequence), dtype=bool)
    visible = np.stack([np.c_[rng.random((len(own), prefix)) < 0.7, own] for _ in "ab"])
    query, cotangent = np.float32(rng.normal(size=(2, 2, len(own), heads, size)) * size**-0.5)
    key, value = np.float32(rng.normal(size=(2, 2, 2, visible.shape[2], size)))
    return query, key, value, visible, cotangent


@pytest.mark.parametrize(
    ("lengths", "prefix", "heads", "size"), [([1], 0, 2, 3), ([50, 3, 40, 18], 21, 6, 118)]
)
def test_attention_of_sequences_and_its_gradients(kernels, lengths, prefix, heads, size):
    operands = packed_row(np.random.default_rng(0), lengths, prefix, heads, size)
    query, key, value = (torch.tensor(x, dtype=float, requires_grad=True) for x in operands[:3])
    mask, cotangent = map(torch.tensor, operands[3:])
    mixed = torch.nn.functional.scaled_dot_product_attention(
        query.transpose(1, 2), key, value, mask[:, None], scale=1.0, enable_gqa=True
    ).transpose(1, 2)
    expected = mixed.detach(), *torch.autograd.grad(mixed, (query, key, value), cotangent)
    found, alone = kernels.differentiate(*operands), kernels.differentiate(*operands, threads=1)
    for ours, theirs, again in zip(found, expected, alone, strict=True):
        np.testing.assert_allclose(ours, theirs, 0, 1e-5)
        np.testing.assert_array_equal(ours, again)


def test_a_sequence_does_not_depend_on_its_neighbours(kernels):
    query, key, value, visible, cotangent = packed_row(np.random.default_rng(0), [37, 45], 5, 2, 20)
    visible[:, :30] = False
    together = kernels.differentiate(query, key, value, visible, cotangent)
    assert not together[0][:, :30].any() and np.isfinite(together[2]).all()
    own = np.r_[:5, 42:87]
    operands = query[:, 37:], key[:, :, own], value[:, :, own], visible[:, 37:, own]
    alone = kernels.differentiate(*operands, cotangent[:, 37:])
    np.testing.assert_array_equal(alone[0], together[0][:, 37:])


def test_the_fastest_instruction_set_passes_its_trial(monkeypatch):
    monkeypatch.delenv("DEMPT_KERNELS", raising=False)
    require("c++")
    assert library.chosen_instructions() == next(iter(library.supported_instructions()), None)


def test_an_outlier_costs_its_int8_group_little(kernels):
    rng = np.random.default_rng(0)
    matrix, x = rng.normal(size=(20, 64)), np.float32(rng.normal(size=(9, 64)))
    matrix[:, 3], x[:, 3] = 0, 100  # A step of 100 / 127 would give an error of over 20%.
    found = kernels.multiply(x, pack(matrix, 8), (64, 20), rounds=True)
    assert error(found, x @ levels(matrix, 8).T) < 0.05


def test_rounding_is_as_good_as_its_bits_allow():
    matrix = np.random.default_rng(0).normal(size=(50, 256)) * np.logspace(-6, 2, 50)[:, None]
    for bits, bound in (8, 0.012), (4, 0.11):
        restored = levels(matrix, bits) * pack(matrix, bits).multiplier[:, None]
        assert max(map(error, restored, matrix)) < bound
