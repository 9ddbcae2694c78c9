"""XLA's path serves wherever the native kernels cannot, and gives the same translations."""

import copy
import functools
import shutil

import jax
import numpy as np
import pytest

from dempt_jax import DemptError, Translator
from dempt_jax.artifacts.folder import save_model
from dempt_jax.models.kernels.native import library
from dempt_jax.models.llm import packed_cache
from dempt_jax.models.llm.loading import abstract_backbone, find_backbone, load_backbone
from dempt_jax.reporting import log
from tests.models.test_llm_parity import logits
from tests.support.seq2seq import FROM_SCRATCH, model_of
from tests.support.tiny import SOURCES, TARGETS, save_backbone

pytestmark = pytest.mark.skipif(
    jax.default_backend() != "cpu" or not library.chosen_instructions(), reason="XLA's path serves"
)


@pytest.fixture
def warnings(monkeypatch):
    seen = []
    monkeypatch.setattr(log, "warning", seen.append)
    return seen


def test_both_paths_search_alike(model_folder, monkeypatch):
    found = []
    for kernels in ("native", "xla"):
        monkeypatch.setenv("DEMPT_KERNELS", kernels)
        found.append(Translator.load(model_folder).records(SOURCES[2], raw=True))
    assert [r.translation for r in found[0]] == [r.translation for r in found[1]]
    np.testing.assert_allclose(*([r.confidence for r in records] for records in found), 1e-3)


@pytest.mark.parametrize("dtype", ["int8", "int4"])
def test_rounded_inputs_leave_a_translation_independent_of_its_neighbours(model_folder, dtype):
    translator, sentences = Translator.load(model_folder, dtype=dtype), list(SOURCES[2])
    together = translator.records(sentences, raw=True, context="none")
    for sentence, record in zip(sentences, together, strict=True):
        (alone,) = translator.records([sentence], raw=True, context="none")
        assert alone.translation == record.translation
        assert alone.confidence == pytest.approx(record.confidence, 1e-5)


@pytest.mark.parametrize("kernels", ["native", "xla"])
def test_a_search_in_bfloat16_is_near_that_in_float32(model_folder, monkeypatch, kernels):
    monkeypatch.setenv("DEMPT_KERNELS", kernels)
    exact, rounded = (
        Translator.load(model_folder, dtype=dtype).records(
            SOURCES[2], length_ratio=0, length_margin=2
        )
        for dtype in ("float32", "bfloat16")
    )
    np.testing.assert_allclose(*([r.confidence for r in own] for own in (rounded, exact)), 0.2)


def test_a_search_may_keep_wide_inputs(model_folder):
    translator = Translator.load(model_folder, dtype="int8")
    found = [translator.records(SOURCES[2], raw=True, int8_inputs=x) for x in (None, True, False)]
    default, rounded, wide = ([record.confidence for record in records] for records in found)
    assert default == rounded != wide


def test_a_checkpoint_in_bfloat16_stays_so_and_gives_the_results_of_float32(backbones, tmp_path):
    model = copy.deepcopy(backbones["llama"][1]).bfloat16()
    for name in ("narrow", "wide"):
        shutil.copytree(backbones["llama"][0], tmp_path / name)
        (model if name == "narrow" else model.float()).save_pretrained(tmp_path / name)
    np.testing.assert_array_equal(logits(tmp_path / "narrow"), logits(tmp_path / "wide"))
    assert load_backbone(find_backbone(str(tmp_path / "narrow")))[0].head.weight.bits == 16


@pytest.mark.parametrize("fault", ["no library", "rejected", "wrong results"])
def test_a_library_that_does_not_work_is_named_once(llama, monkeypatch, warnings, fault):
    def reject(*_, **__):
        raise RuntimeError("The handler's version is not supported")

    for name in ("_fastest", "supported_instructions"):
        monkeypatch.setattr(library, name, functools.cache(getattr(library, name).__wrapped__))
    if fault == "no library":
        monkeypatch.setattr(library, "_FILE", "missing.so")
    elif fault == "rejected":
        monkeypatch.setattr(jax.ffi, "register_ffi_target", reject)
    else:
        monkeypatch.setattr(library.Packed, "multiply", lambda _, x, *__, **___: x)
    found = logits(llama, dtype="int8"), logits(llama, dtype="int4")
    np.testing.assert_array_equal(*found)
    assert len(warnings) == 2 and "native kernels" in warnings[0] and "int8 is used" in warnings[1]


def test_an_unknown_choice_is_refused(llama, monkeypatch):
    monkeypatch.setenv("DEMPT_KERNELS", "fast")
    with pytest.raises(DemptError, match="DEMPT_KERNELS"):
        logits(llama)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int8", "int4"])
def test_a_plan_has_the_shapes_that_are_loaded(llama, dtype):
    snapshot = find_backbone(str(llama))
    both = load_backbone(snapshot, dtype)[0], abstract_backbone(snapshot.architecture, dtype)
    loaded, planned = (jax.tree.map(lambda x: f"{x.dtype}{x.shape}", b.weights) for b in both)
    assert loaded == planned


def test_packed_weights_are_cached_until_the_checkpoint_changes(tmp_path, monkeypatch):
    monkeypatch.setenv("DEMPT_CACHE", str(tmp_path / "cache"))
    save_backbone(folder := tmp_path / "backbone", "llama")
    first = logits(folder, dtype="int8")
    with monkeypatch.context() as patch:
        patch.delattr(packed_cache, "pack")
        np.testing.assert_array_equal(logits(folder, dtype="int8"), first)
    damaged = next(tmp_path.glob("cache/packed/*/*q_proj.kernel.words.npy"))
    damaged.write_bytes(damaged.read_bytes()[:200])
    np.testing.assert_array_equal(logits(folder, dtype="int8"), first)
    for seed in range(1, 6):
        save_backbone(folder, "llama", seed)
        load_backbone(find_backbone(str(folder)), "int8")
    assert np.abs(logits(folder, dtype="int8") - logits(folder)).mean() < 0.05 * first.std()
    assert len([*tmp_path.glob("cache/packed/*")]) == 4


def test_a_full_disk_costs_only_the_cache(tmp_path, monkeypatch, warnings):
    def fail(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setenv("DEMPT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(np, "save", fail)
    save_backbone(tmp_path / "backbone", "llama")
    assert np.isfinite(logits(tmp_path / "backbone", dtype="int8")).all()
    assert "No space" in warnings[0] and not [*tmp_path.glob("cache/packed/*")]


def test_an_encoder_decoder_in_int8_scores_nearly_as_in_float32(keys, tmp_path):
    model = model_of(keys | FROM_SCRATCH | {"system": "concat"})
    save_model(model, tmp_path / "model", {})
    exact, rounded = (
        [s.logprob for s in Translator.load(tmp_path, dtype=dtype).score(SOURCES, TARGETS)]
        for dtype in ("float32", "int8")
    )
    assert exact != rounded
    np.testing.assert_allclose(rounded, exact, 0.02)
