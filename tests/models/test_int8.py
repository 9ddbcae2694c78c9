"""Compares int8 weights with a Hugging Face model whose weights are rounded alike."""

import copy

import jax
import numpy as np
import pytest
import torch

from dempt_jax import Translator
from dempt_jax.models.kernels.native.library import chosen_instructions
from dempt_jax.models.kernels.native.packed import with_wide_inputs
from dempt_jax.models.llm.linear import project
from dempt_jax.models.llm.loading import abstract_backbone, find_backbone, load_backbone
from dempt_jax.models.llm.source import find_architecture
from dempt_jax.models.source import QUANTIZED
from dempt_jax.training.config import load_config
from dempt_jax.training.setup import set_up
from dempt_jax.training.step import loss_and_gradients
from tests.models.native.int8 import int8_levels
from tests.models.test_llm_parity import TOKENS, logits
from tests.support.tiny import SOURCES, TARGETS, byte_level_tokenizer

pytestmark = pytest.mark.skipif(
    jax.default_backend() != "cpu", reason="int8 computes in bfloat16 on an accelerator"
)


def rounded(model, kernels):
    model = copy.deepcopy(model)
    for weight in filter(lambda w: w.ndim == 2, model.parameters()):
        if kernels == "native":
            levels, multiplier = int8_levels(weight.numpy())
            weight.copy_(torch.tensor(levels * multiplier[:, None]))
        else:
            step = weight.abs().amax(1, keepdim=True) / 127
            weight.copy_((weight / step).round() * step)
    return model


@pytest.fixture(params=["native", "xla"])
def kernels(request, monkeypatch):
    monkeypatch.setenv("DEMPT_KERNELS", request.param)
    if request.param == "native" and not chosen_instructions():
        pytest.skip("the native kernels do not work here")
    return request.param


def gradients(keys, changes, folder):
    """Yields the gradient under each change of the keys, at the variables of the first."""
    runs = [set_up(load_config("base", keys | change), folder) for change in changes]
    compute, variables = jax.jit(loss_and_gradients, static_argnums=0), runs[0][1].variables
    for run, _ in runs:
        network = with_wide_inputs(run.base.network)
        results = compute(run.base.system, network, variables, run.batch(1)[0])
        yield np.concatenate([np.ravel(x) for x in jax.tree.leaves(results[1:])])


@pytest.mark.parametrize("family", ["llama", "bloom"])
def test_logits_and_fingerprint(backbones, family, kernels):
    folder, model = backbones[family]
    small, whole = (load_backbone(find_backbone(str(folder)), d) for d in ("int8", "float32"))
    assert small[1] == whole[1]

    wide = jax.jit(lambda b: project(b.run_text(TOKENS)[0], b.head))(with_wide_inputs(small[0]))
    expected = rounded(model, kernels)(torch.tensor(TOKENS)).logits
    np.testing.assert_allclose(wide, expected, 0, 1e-3 if kernels == "native" else 1e-4)
    assert 0 < np.abs(logits(folder, dtype="int8") - logits(folder)).mean() < 0.05 * wide.std()


def test_sizes():
    architecture = find_architecture("meta-llama/Llama-2-7b-hf")
    whole, *small = (
        sum(x.size * x.dtype.itemsize for x in jax.tree.leaves(abstract_backbone(architecture, d)))
        for d in ("float32", *QUANTIZED)
    )
    assert small[0] < 0.26 * whole and (small[1] < 0.14 * whole or not chosen_instructions())


def test_gradients(backbones, keys, tmp_path, kernels):
    rounded(backbones["llama"][1], kernels).save_pretrained(tmp_path)
    byte_level_tokenizer().save_pretrained(tmp_path)
    changes = {"backbone.dtype": "int8"}, {"backbone.name": str(tmp_path)}
    np.testing.assert_allclose(*gradients(keys, changes, tmp_path), 1e-3, 1e-4)


def test_a_model_trained_in_float32_runs_on_int8(model_folder):
    small, whole = (Translator.load(model_folder, dtype=d) for d in ("int8", "float32"))
    scores = [[s.logprob / s.tokens for s in t.score(SOURCES, TARGETS)] for t in (small, whole)]
    assert scores[0] != scores[1] and scores[0] == pytest.approx(scores[1], abs=0.1)
    assert all(small.translate(list(SOURCES[0])))


def test_int4_is_near_float32_and_has_gradients(backbones, keys, tmp_path):
    if not chosen_instructions():
        pytest.skip("XLA's path has no int4")
    whole = logits(backbones["llama"][0])
    errors = [np.abs(logits(backbones["llama"][0], dtype=d) - whole).mean() for d in QUANTIZED]
    assert 3 * errors[0] < errors[1] < 0.3 * whole.std()
    small, exact = gradients(keys, [{"backbone.dtype": d} for d in ("int4", "float32")], tmp_path)
    assert np.corrcoef(small, exact)[0, 1] > 0.7
