"""Compiles and plans the paper's recipes at their real size, from shapes alone."""

import json
import os
import subprocess
import sys

import jax.numpy as jnp
import pytest
import transformers

from dempt_jax.models.llm.architecture import read_architecture
from dempt_jax.models.llm.source import find_architecture
from dempt_jax.training import loop
from tests.support.commands import flags, in_subprocess
from tests.support.lowering import CALLS
from tests.support.marks import slow

LLAMA, BLOOM = "configs/paper/llama2_7b.py", "configs/paper/bloomz_7b1_mt.py"
#: The number of all weights, as the models' makers count them, and of one layer's matrices.
WEIGHTS = {LLAMA: (6_738_415_616, 202_375_168), BLOOM: (7_069_016_064, 201_326_592)}


def plan(*arguments):
    result = in_subprocess("plan", *arguments, HF_HUB_OFFLINE="1")
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


@pytest.mark.parametrize(
    ("recipe", "changes"),
    [(LLAMA, {"mesh.tensor": 1, "train.remat": "none"}), slow(BLOOM, {})],
    ids=["llama", "bloom"],
)
def test_eight_devices_gather_a_layer_at_a_time_and_lower(recipe, changes):
    result = subprocess.run(
        [sys.executable, "-m", "tests.parallel.at_full_size", recipe, json.dumps(changes)],
        env=os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "8"},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0 and "rematerialization" not in result.stderr, result.stderr
    report, (whole, layer) = json.loads(result.stdout), WEIGHTS[recipe]
    assert layer / 16 < max(report["gathered"]) < layer / 2
    assert report["memory"]["backbone"] == pytest.approx(2 * whole / 8, rel=0.01)
    # The gathered layers are not kept for the backward pass.
    assert report["memory"]["step"] < 2 * whole * (0.4 if recipe == BLOOM else 0.9)
    assert report["devices"] == [8, 8]
    for platform, call in CALLS.items():
        assert any(name.startswith(call) for name in report["calls"][platform])


@pytest.mark.parametrize(
    ("recipe", "device", "count"), [(LLAMA, "v5e", 16), slow(BLOOM, "h100", 4)]
)
def test_a_recipe_fits(recipe, device, count):
    report = json.loads(plan("--config", recipe, "--device", device, "--count", count, "--json"))
    assert report["fits"] and report["frozen"] == WEIGHTS[recipe][0]
    assert report["bytes"]["optimizer"] == pytest.approx(8 * report["trainable"] / count, rel=0.01)


def test_what_does_not_fit_gets_advice():
    copies = "--config.mesh.fsdp=1", "--config.mesh.tensor=1"
    text = plan("--config", LLAMA, "--device=v5e", "--count=4", *copies)
    assert "It does not fit" in text and "mesh.fsdp=4" in text and "estimate" in text


def test_train_gives_that_advice_when_memory_runs_out(dempt, keys, tmp_path, monkeypatch):
    monkeypatch.setattr(
        loop, "make_train_step", lambda *_: lambda *_: jnp.ones(1 << 46).sum().item()
    )
    status, _, messages = dempt("train", *flags(keys), "--workdir", tmp_path)
    assert status == 2 and "ran out of memory" in messages and "train.remat=full" in messages


def test_the_known_llama_is_that_of_transformers():
    config = transformers.LlamaConfig(rms_norm_eps=1e-5).to_dict()  # Its defaults are the 7B's.
    assert find_architecture("meta-llama/Llama-2-7b-hf") == read_architecture(config, "")
