"""Holds the native kernels to NumPy: on this CPU, under sanitizers, and on an emulated Arm."""

import os

import numpy as np
import pytest

from dempt_jax.models.kernels.native import library
from dempt_jax.models.kernels.native.packing import pack, quantize, quantize_groups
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


def integers(matrix, bits):
    """Returns what a packed matrix stands for, before its multipliers, as [outputs, inputs]."""
    if bits == 8:
        return np.float64(quantize(matrix)[0])
    padded = np.pad(matrix, [(0, 0), (0, -matrix.shape[1] % 32)])
    levels, scales, _ = quantize_groups(padded.reshape(len(matrix), -1, 32))
    return (np.float64(levels) * scales[..., None]).reshape(len(matrix), -1)[:, : matrix.shape[1]]


def error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize("bits", [8, 4])
def test_products_on_odd_shapes(kernels, bits):
    rng = np.random.default_rng(0)
    for rows, inputs, outputs in SHAPES:
        matrix = rng.normal(size=(outputs, inputs))
        x, back = (np.float32(rng.normal(size=(rows, n))) for n in (inputs, outputs))
        packed, whole = (pack(matrix, bits), (inputs, outputs)), integers(matrix, bits)
        assert error(kernels.multiply(x, *packed), x @ whole.T) < (5e-5 if bits == 8 else 0.01)
        assert error(kernels.multiply(x, *packed, rounds=True), x @ whole.T) < 0.01
        found = kernels.multiply(back, *packed, transposed=True)
        assert error(found, back @ whole) < (5e-5 if bits == 8 else 0.01)


@pytest.mark.parametrize("bits", [8, 4])
@pytest.mark.parametrize("rounds", [False, True])
def test_the_largest_sums_do_not_overflow(kernels, bits, rounds):
    matrix = np.ones((4, 640)) * [[1], [-1], [1], [-1]]
    matrix[2:, ::32] *= -1.1  # The other weights of these groups get int4's highest level.
    x = np.float32(np.ones((2, 640)) * [[1], [-1]])
    found = kernels.multiply(x, pack(matrix, bits), (640, 4), rounds=rounds)
    np.testing.assert_allclose(found, x @ integers(matrix, bits).T, 1e-6)


@pytest.mark.parametrize("bits", [8, 4])
def test_a_large_input_costs_only_its_group_precision(kernels, bits):
    rng = np.random.default_rng(0)
    matrix, x = rng.normal(size=(20, 256)), np.float32(rng.normal(size=(3, 256)))
    matrix[:, :64], x[:, 0] = 0, 1e6
    found = kernels.multiply(x, pack(matrix, bits), (256, 20), rounds=True)
    assert error(found, x @ integers(matrix, bits).T) < 0.01


@pytest.mark.parametrize("bits", [8, 4])
@pytest.mark.parametrize("transposed", [False, True])
def test_a_row_depends_on_neither_other_rows_nor_threads(kernels, bits, transposed):
    rng = np.random.default_rng(0)
    packed = pack(rng.normal(size=(600, 600)), bits), (600, 600)
    x = np.float32(rng.normal(size=(115, 600)))
    x[5], x[6, 70], x[7, 3] = 0, np.nan, np.inf
    together = kernels.multiply(x, *packed, transposed)
    assert not together[5].any() and not np.isfinite(together[6:8]).any()
    for rows in (slice(4, 5), slice(109, 112)):
        alone = kernels.multiply(x[rows], *packed, transposed, threads=1)
        np.testing.assert_array_equal(alone, together[rows])


@pytest.mark.parametrize(("queries", "group", "size"), [(1, 1, 3), (1, 4, 64), (5, 3, 38)])
def test_attention_over_shared_and_masked_segments(kernels, queries, group, size):
    rng, batch, kv_heads = np.random.default_rng(0), 3, 2
    query = np.float32(rng.normal(size=(batch, queries, kv_heads * group, size)))

    def segment(rows, visible):
        keys, values = np.float32(rng.normal(size=(2, rows, kv_heads, visible.shape[2], size)))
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
    found = kernels.attend(query, segments)
    expected = np.einsum("bqhk,bhkd->bqhd", weights, joined(1, 2).repeat(group, 1))
    np.testing.assert_allclose(found, expected, 0, 3e-5)
    np.testing.assert_array_equal(found, kernels.attend(query, segments, threads=1))


def test_the_fastest_instruction_set_passes_its_trial(monkeypatch):
    monkeypatch.delenv("DEMPT_KERNELS", raising=False)
    require("c++")
    assert library.chosen_instructions() == next(iter(library.supported_instructions()), None)


def test_rounding_is_as_good_as_its_bits_allow():
    matrix = np.random.default_rng(0).normal(size=(50, 256)) * np.logspace(-6, 2, 50)[:, None]
    for bits, bound in (8, 0.012), (4, 0.11):
        restored = integers(matrix, bits) * pack(matrix, bits).multiplier[:, None]
        assert max(map(error, restored, matrix)) < bound
