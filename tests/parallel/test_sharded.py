"""Compares meshes of 8 simulated devices with one device."""

import json
import os
import subprocess
import sys

import pytest

from tests.support.marks import slow, slow_but
from tests.support.seq2seq import FROM_SCRATCH, ONE_LAYER
from tests.support.tiny import save_backbone

MESHES = "8x1x1", "1x8x1", "2x2x2"
#: BLOOM's 6 heads need a width that 8 divides.
WIDTHS = {"llama": 32, "bloom": 48}


def on_meshes(folder, family, keys, *meshes, system=None):
    # With a tied head, a random model only repeats its last token.
    options = {"hidden_size": WIDTHS[family], "tie_word_embeddings": False}
    save_backbone(folder / "backbone", family, **options)
    changes = {
        "backbone.name": str(folder / "backbone"),
        "prompt.length": 8,
        "train.steps": 4,
        "train.batch_tokens": 400,
        "train.learning_rate": 0.01,
        "train.checkpoint_every": 100,
    }
    arguments = json.dumps(keys | changes | (system or {})), folder, "1x1x1", *meshes
    result = subprocess.run(
        [sys.executable, "-m", "tests.parallel.on_meshes", *arguments],
        env=os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "8"},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


@pytest.fixture(scope="module", params=slow_but(WIDTHS, "llama"))
def results(request, keys, tmp_path_factory):
    return on_meshes(tmp_path_factory.mktemp("meshes"), request.param, keys, *MESHES)


def assert_as_on_one_device(results, mesh):
    one, many = results["1x1x1"], results[mesh]
    assert len(one["losses"]) == 4 and many["losses"] == pytest.approx(one["losses"], abs=1e-4)
    assert many["scores"] == pytest.approx(one["scores"], abs=1e-4)
    assert many["translations"] == one["translations"] and any(one["translations"][0])


@pytest.mark.parametrize("mesh", MESHES)
def test_losses_scores_and_translations(results, mesh):
    assert_as_on_one_device(results, mesh)


@pytest.mark.parametrize(
    ("family", "system"),
    [
        ("bloom", {"system": "mt_lora"}),
        slow(
            "llama", {"system": "cmt_pt", "context.many_to_many": True, "context.shift": "corpus"}
        ),
        ("llama", FROM_SCRATCH | ONE_LAYER | {"system": "concat", "context.shift": 3}),
    ],
    ids=["mt_lora", "many-to-many", "concat"],
)
def test_other_systems_shard_and_resume(keys, tmp_path, family, system):
    results = on_meshes(tmp_path, family, keys, "2x2x2", system=system)
    assert_as_on_one_device(results, "2x2x2")
    assert results["moved"]["losses"] == pytest.approx(results["1x1x1"]["losses"], abs=1e-4)


@pytest.mark.parametrize(("mesh", "parts"), [("8x1x1", 1), ("1x8x1", 8), ("2x2x2", 4)])
def test_a_device_holds_only_its_share(results, mesh, parts):
    shares = results[mesh]["shares"]
    assert shares.pop("cache") == 1 / 8
    assert shares == pytest.approx(dict.fromkeys(shares, 1 / parts), abs=0.03)


def test_a_run_resumes_on_another_mesh(results):
    assert len(results["stopped"]["losses"]) == 1
    assert results["moved"]["losses"] == pytest.approx(results["1x1x1"]["losses"], abs=1e-4)


def test_int8_slices_are_those_of_the_whole(results):
    assert results["int8"]
