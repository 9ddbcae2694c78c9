"""Reads the precision of matrix products from lowered programs, as a CPU's results hide it."""

import re

import jax
import jax.numpy as jnp
import pytest
from jax._src import compiler

from dempt_jax import Translator
from dempt_jax.models.precision import in_network_precision
from tests.support.commands import flags
from tests.support.marks import slow
from tests.support.seq2seq import FROM_SCRATCH, ONE_LAYER


@pytest.fixture(autouse=True)
def as_users_run(monkeypatch):
    """Takes back the precision that `conftest.py` sets, and uses XLA's products, as a GPU does."""
    monkeypatch.setenv("DEMPT_KERNELS", "xla")
    with jax.default_matmul_precision(None):
        yield


@pytest.fixture
def products(monkeypatch):
    """Collects the lines with a product from all programs that are compiled, by program."""
    found, compile_program = {}, compiler.compile_or_get_cached

    def watched(backend, module, *arguments, **options):
        text = str(module)
        if lines := [line for line in text.splitlines() if "stablehlo.dot_general" in line]:
            found.setdefault(re.search(r"module @(\w+)", text)[1], []).extend(lines)
        return compile_program(backend, module, *arguments, **options)

    monkeypatch.setattr(compiler, "compile_or_get_cached", watched)
    return found


def rounding_programs(products):
    return [name for name, lines in products.items() if any("HIGHEST" not in x for x in lines)]


@pytest.mark.parametrize(
    ("dtype", "chosen", "expected"),
    [("float32", None, "HIGHEST"), ("bfloat16", None, "DEFAULT"), ("float32", "high", "HIGH")],
)
def test_both_passes_follow_the_network_unless_the_program_chose(model, dtype, chosen, expected):
    @jax.jit
    @in_network_precision
    def gradient(x, network):
        return jax.grad(lambda x: jnp.tanh(x @ x).sum())(x)

    with jax.default_matmul_precision(chosen):
        network = model.network.configured(dtype=jnp.dtype(dtype))
        text = gradient.lower(jnp.ones((2, 2), dtype), network=network).as_text()
        assert jax.default_matmul_precision.value == chosen
    assert re.findall(r"precision = \[(\w+)", text) == [expected] * 3


@pytest.mark.parametrize(
    "system",
    [
        pytest.param({}, id="dempt"),
        slow({"system": "mt_lora"}, id="mt_lora"),
        slow({"system": "concat"} | FROM_SCRATCH | ONE_LAYER, id="concat"),
    ],
)
def test_float32_trains_and_translates_in_float32(dempt, keys, tmp_path, products, system):
    keys = keys | system | {"train.steps": 1, "train.batch_tokens": 256}
    assert dempt("train", *flags(keys), f"--workdir={tmp_path}")[0] == 0
    trained = len(products)
    Translator.load(tmp_path, dtype="float32").translate("Le chat dort.", length_margin=2)
    assert 0 < trained < len(products) and rounding_programs(products) == []


def test_a_prompted_backbone_scores_in_float32(llama, products):
    Translator.prompted(llama, "fr", "en", dtype="float32").score("Il dort.", "It sleeps.")
    assert products and rounding_programs(products) == []
