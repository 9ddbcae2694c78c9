import importlib.util
import json
import os
import shutil

import jax
import numpy as np
import pytest
import torch

from dempt_jax import DemptError
from dempt_jax.models.llm.loading import find_backbone, load_backbone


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


def test_a_checkpoint_with_code_is_refused_and_not_run(folder, monkeypatch):
    class Program:
        def __reduce__(self):
            return os.mkdir, (str(folder / "ran"),)

    torch.save({"weight": Program()}, folder / "pytorch_model.bin")
    with pytest.raises(DemptError, match="more than tensors"):
        load(folder)
    assert not (folder / "ran").exists()
    without_torch(monkeypatch)
    with pytest.raises(DemptError, match="convert extra"):
        load(folder)
