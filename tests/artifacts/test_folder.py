import json
import shutil

import pytest
import safetensors.numpy

from dempt_jax import DemptError, Translator
from tests.support.tiny import edit_json, save_backbone


@pytest.fixture
def folder(model_folder, tmp_path):
    return shutil.copytree(model_folder, tmp_path / "model")


def test_the_tensors_and_keys_of_the_format(folder):
    assert sorted(p.name for p in folder.iterdir()) == [
        "README.md",
        "model.json",
        "model.safetensors",
    ]
    tensors = safetensors.numpy.load_file(folder / "model.safetensors")
    expected = {
        f"prompts.{phase}.{kind}": (2, 5, 2, 12)
        for phase in ("context", "source", "target")
        for kind in ("key", "value")
    }
    for head, inputs in (("context", 96), ("source", 64)):
        shapes = {"w1": (inputs, 32), "b1": (32,), "w2": (32, 32), "b2": (32,)}
        expected |= {f"heads.{head}.{name}": shape for name, shape in shapes.items()}
    assert {name: tensor.shape for name, tensor in tensors.items()} == expected
    assert all(tensor.dtype == "float32" for tensor in tensors.values())
    description = json.loads((folder / "model.json").read_text())
    assert (description["format_version"], description["system"]) == (1, "dempt")
    heads = {"lambda_context", "lambda_source", "activation", "residual", "mixture"}
    assert set(description["heads"]) == heads


def test_a_moved_backbone_opens_and_another_is_refused(folder, llama, tmp_path):
    expected = Translator.load(folder.parent).score("Bonjour.", "Hello.")
    identity = json.loads((folder / "model.json").read_text())["backbone"]
    edit_json(folder / "model.json", backbone=identity | {"name": str(tmp_path / "gone")})
    with pytest.raises(DemptError, match=r"gone.*--backbone"):
        Translator.load(folder)
    moved = shutil.copytree(llama, tmp_path / "moved")
    assert Translator.load(folder, backbone=str(moved)).score("Bonjour.", "Hello.") == expected
    save_backbone(tmp_path / "other", "llama", seed=1)
    with pytest.raises(DemptError, match="other has other weights"):
        Translator.load(folder, backbone=str(tmp_path / "other"))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda f: edit_json(f / "model.json", format_version=99), "format_version is 99"),
        (lambda f: edit_json(f / "model.json", ["source_lang"]), "source_lang is missing"),
        (lambda f: edit_json(f / "model.json", prompt={"length": 9}), "does not match"),
        (lambda f: (f / "model.json").write_text("{"), "Cannot use .*model.json"),
        (lambda f: (f / "model.json").unlink(), "holds no model.json"),
        (lambda f: (f / "model.safetensors").write_bytes(b"half"), "Cannot read .*safetensors"),
        (lambda f: (f / "model.safetensors").unlink(), "Cannot read .*safetensors"),
    ],
)
def test_a_damaged_folder_is_refused(folder, damage, message):
    damage(folder)
    with pytest.raises(DemptError, match=message):
        Translator.load(folder)
