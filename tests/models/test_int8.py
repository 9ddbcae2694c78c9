"""Compares int8 weights with a Hugging Face model whose weights PyTorch has rounded alike."""

import copy

import jax
import numpy as np
import pytest
import torch

from dempt_jax import Translator
from dempt_jax.models.llm import vnni
from dempt_jax.models.llm.loading import find_backbone, load_backbone
from dempt_jax.models.llm.products import FEW_TOKENS, Matrix, product
from dempt_jax.training.config import load_config
from dempt_jax.training.setup import set_up
from dempt_jax.training.step import loss_and_gradients
from tests.models.test_llm_parity import TOKENS, logits
from tests.support.tiny import SOURCES, TARGETS, byte_level_tokenizer

pytestmark = pytest.mark.skipif(
    jax.default_backend() != "cpu", reason="int8 computes in bfloat16 on an accelerator"
)


def rounded(model):
    model = copy.deepcopy(model)
    for weight in filter(lambda w: w.ndim == 2, model.parameters()):
        step = weight.abs().amax(1, keepdim=True) / 127
        weight.copy_((weight / step).round() * step)
    return model


@pytest.mark.parametrize("family", ["llama", "bloom"])
@pytest.mark.parametrize("has_vnni", [False, True])
def test_logits_size_and_fingerprint(backbones, family, has_vnni, monkeypatch):
    monkeypatch.setattr(vnni, "available", lambda: has_vnni)
    folder, model = backbones[family]
    found = logits(folder, dtype="int8")
    tolerance = 1e-3 if has_vnni else 1e-4  # With VNNI, a product's inputs have 16 bits.
    np.testing.assert_allclose(found, rounded(model)(torch.tensor(TOKENS)).logits, 0, tolerance)
    assert 0 < np.abs(found - logits(folder)).mean() < 0.05 * found.std()

    small, whole = (load_backbone(find_backbone(str(folder)), d) for d in ("int8", "float32"))
    sizes = [sum(x.nbytes for x in jax.tree.leaves(b.weights)) for b, _ in (small, whole)]
    assert sizes[0] < 0.35 * sizes[1] and small[1] == whole[1]


def test_gradients(backbones, keys, tmp_path):
    rounded(backbones["llama"][1]).save_pretrained(tmp_path)
    byte_level_tokenizer().save_pretrained(tmp_path)
    results = []
    for change in {"backbone.dtype": "int8"}, {"backbone.name": str(tmp_path)}:
        run, state = set_up(load_config("base", keys | change), tmp_path)
        batch, _ = run.batch(1)
        compute = jax.jit(loss_and_gradients, static_argnums=0)
        results.append(compute(run.base.system, run.base.network, state.variables, batch))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, 1e-3, 1e-4), *results)


def test_a_model_trained_in_float32_runs_on_int8(model_folder):
    small, whole = (Translator.load(model_folder, dtype=d) for d in ("int8", "float32"))
    scores = [[s.logprob / s.tokens for s in t.score(SOURCES, TARGETS)] for t in (small, whole)]
    assert scores[0] != scores[1] and scores[0] == pytest.approx(scores[1], abs=0.1)
    assert all(small.translate(list(SOURCES[0])))


@pytest.mark.parametrize("has_vnni", [False, True])
@pytest.mark.parametrize("tokens", [1, FEW_TOKENS, FEW_TOKENS + 1])
def test_only_rounding_the_inputs_loses_small_channels_beside_a_large_one(
    tokens, has_vnni, monkeypatch
):
    monkeypatch.setattr(vnni, "available", lambda: has_vnni)
    rng = np.random.default_rng(0)
    matrices = tuple(rng.integers(-127, 128, (3, 64, 32), np.int8))
    x = np.float32(rng.normal(size=(tokens, 64)))
    x[:, 0], matrices[1][0] = 300, 0
    expected = np.float64(x) @ matrices[1]

    def error(rounds_inputs):
        found = product(x, Matrix(matrices, np.int32(1), rounds_inputs), 0, np.float32)
        return np.linalg.norm(found - expected) / np.linalg.norm(expected)

    assert error(False) < 0.005
    assert error(True) < 0.005 if tokens == 1 and not has_vnni else 0.3 < error(True) < 0.9


@pytest.mark.parametrize("axis", [0, 1])
def test_the_unsigned_product_is_exact_over_the_whole_range_of_bytes(axis):
    rng = np.random.default_rng(0)
    rows = rng.choice(np.uint8([0, 1, 128, 255]), (5, 96))
    matrix = rng.choice(np.int8([-127, -1, 0, 127]), (96, 40))
    found = jax.jit(vnni.unsigned_dot, static_argnums=2)(rows, matrix.T if axis else matrix, axis)
    np.testing.assert_array_equal(found, np.int64(rows) @ matrix)
