import importlib.util
import itertools
import json
import os
import shutil

import huggingface_hub
import jax
import numpy as np
import pytest
import torch

from dempt_jax import DemptError
from dempt_jax.evaluation.comparison import Comparison
from dempt_jax.models.hub import check_convertible
from dempt_jax.models.llm.loading import find_backbone, load_backbone
from tests.support.commands import ROOT, assert_refused


@pytest.fixture
def folder(backbones, tmp_path):
    ignored = shutil.ignore_patterns("*.safetensors")
    return shutil.copytree(backbones["bloom"][0], tmp_path / "old", ignore=ignored)


def load(folder):
    backbone, fingerprint = load_backbone(find_backbone(str(folder)), "float32")
    return backbone.weights, fingerprint


def without_torch(monkeypatch):
    find = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util, "find_spec", lambda n, *a: None if n == "torch" else find(n, *a)
    )


@pytest.mark.parametrize("shards", [1, 2])
def test_an_old_checkpoint_converts_once(backbones, folder, monkeypatch, shards):
    original, model = backbones["bloom"]
    tensors = model.state_dict()  # With the tied head, which shares the embedding's memory.
    names = ["pytorch_model.bin"] if shards == 1 else ["pytorch_model-1.bin", "pytorch_model-2.bin"]
    places = {name: names[i % shards] for i, name in enumerate(tensors)}
    for file in names:
        part = {name: tensor for name, tensor in tensors.items() if places[name] == file}
        torch.save(part, folder / file, _use_new_zipfile_serialization=file == names[0])
    if shards > 1:
        (folder / "pytorch_model.bin.index.json").write_text(json.dumps({"weight_map": places}))
    for _ in range(2):
        jax.tree.map(np.testing.assert_array_equal, load(folder), load(original))
        without_torch(monkeypatch)


def test_the_check_knows_which_folders_need_pytorch(backbones, folder, monkeypatch):
    original, model = backbones["bloom"]
    torch.save(model.state_dict(), folder / "pytorch_model.bin")
    check_convertible(str(folder), None)
    with monkeypatch.context() as patch:
        without_torch(patch)
        check_convertible(str(original), None)
        with pytest.raises(DemptError, match="needs PyTorch"):
            check_convertible(str(folder), None)
    find_backbone(str(folder)).weight_files()
    without_torch(monkeypatch)
    check_convertible(str(folder), None)


def test_the_check_of_table_1_finds_that_mbart_needs_pytorch(dempt, corpus, monkeypatch, tmp_path):
    def list_repo_files(name, revision):
        if "bloom" in name:
            raise ConnectionError("no network")
        others = [] if "mbart" in name else ["model.safetensors.index.json"]
        return ["config.json", "pytorch_model.bin", *others]

    monkeypatch.setattr(huggingface_hub, "list_repo_files", list_repo_files)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(Comparison, "check", lambda *_, **__: None)  # COMET is not set up.
    (tmp_path / "fr-en").mkdir()
    for split, file in itertools.product(("train", "valid", "test"), corpus):
        shutil.copy(file, tmp_path / "fr-en" / f"{split}{file.suffix}")
    config = ROOT / "configs/paper/dempt/table_01.py"
    flags = f"--config={config}", f"--data={tmp_path}", f"--workdir={tmp_path}", "--pairs=fr-en"
    assert dempt("experiment", *flags, "--check")[0] == 0
    without_torch(monkeypatch)
    assert_refused(dempt("experiment", *flags, "--check"), "mbart-large-cc25", "PyTorch")
    check_convertible("meta-llama/Llama-2-7b-hf", None)
    check_convertible("bigscience/bloomz-7b1-mt", None)


def test_a_checkpoint_with_code_is_refused_and_not_run(folder, monkeypatch):
    class Program:
        def __reduce__(self):
            return os.mkdir, (str(folder / "ran"),)

    torch.save({"weight": Program()}, folder / "pytorch_model.bin")
    with pytest.raises(DemptError, match="more than tensors"):
        load(folder)
    assert not (folder / "ran").exists()
    without_torch(monkeypatch)
    with pytest.raises(DemptError, match=r"pip install torch --index-url .*/cpu"):
        load(folder)
