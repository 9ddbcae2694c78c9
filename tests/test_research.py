"""Follows docs/own-system.md: a system from another package, and `train` and `evaluate`."""

import importlib
import json
import re
import subprocess
import sys

import numpy as np
import pytest
import sacrebleu
from safetensors.numpy import load_file

import dempt_jax
from dempt_jax import DemptError, Translator
from dempt_jax.config.system_names import find_registered
from dempt_jax.research import evaluate, train
from dempt_jax.systems.custom import registered_definition
from dempt_jax.text.documents import sentences_of
from tests.support.commands import ROOT, assert_refused, flags
from tests.support.tiny import SOURCES, TARGETS, edit_json


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A folder into which pip has installed the manual's package."""
    package, site = tmp_path_factory.mktemp("pooled"), tmp_path_factory.mktemp("site")
    page = (ROOT / "docs/own-system.md").read_text()
    for name, text in re.findall(r"```\w+\n# (\S+)\n(.*?)```", page, re.DOTALL):
        (package / name).write_text(text)
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-index", "--no-build-isolation"]
    subprocess.run([*pip, "--target", site, package], check=True, capture_output=True)
    return site


@pytest.fixture
def installed(site, monkeypatch):
    monkeypatch.syspath_prepend(site)
    yield
    find_registered.cache_clear()
    registered_definition.cache_clear()


def test_the_manuals_system_trains_and_translates(installed, dempt, keys, corpus, tmp_path):
    own = {"system": "pooled", "custom.queries": "2", "train.steps": 2, "decode.length_margin": 4}
    folder = train(keys, tmp_path, own | {"train.learning_rate": 0.05, "prompt.lora_rank": 2})
    settings = json.loads((folder / "model.json").read_text())
    assert settings["custom"] == {"queries": 2, "rank": 32} and "Pooled" not in str(settings)
    assert np.abs(load_file(folder / "model.safetensors")["custom.up"]).max() > 0

    # Packed rows keep their examples apart, and the search sees what scoring does.
    translator = Translator.load(folder)
    together = [s.logprob for s in translator.score(SOURCES, TARGETS) if s.document == 2]
    assert [s.logprob for s in translator.score(SOURCES[2:], TARGETS[2:])] == pytest.approx(
        together, abs=1e-3
    )
    status, output, _ = dempt("decode", "--model", folder, "--input", corpus[0], "--beam=1")
    assert status == 0 and len(output.splitlines()) == len(corpus[0].read_text().splitlines())
    assert (
        "Resuming"
        in dempt(
            "train",
            *flags(keys | own | {"train.learning_rate": 0.05, "prompt.lora_rank": 2}),
            "--workdir",
            tmp_path,
        )[2]
    )


@pytest.mark.parametrize(
    ("own", "words"),
    [
        ({"system": "pooled", "custom.querys": 2}, "Did you mean custom.queries?"),
        ({"system": "pooled", "custom.queries": "many"}, "custom.queries is 'many'"),
        ({"system": "pooled", "heads.lambda_context": 0}, "makes no sense with system=pooled"),
        ({"custom.queries": 2}, "makes no sense with system=dempt"),
        ({"system": "poled"}, "g_transformer, pooled. If another package has it"),
    ],
)
def test_its_keys_are_checked(installed, dempt, keys, tmp_path, own, words):
    assert_refused(dempt("train", *flags(keys | own), "--workdir", tmp_path), words)


@pytest.mark.parametrize("name", ["pooled", "this", "this:s", "os.system"])
def test_a_model_folder_cannot_make_code_run(decode, name):
    edit_json(decode.model / "model.json", system=name)
    assert_refused(decode("-"), f"system is {name!r}", "install")
    assert "this" not in sys.modules


def test_evaluate_takes_sentences_documents_and_files_alike(corpus):
    hypothesis = [f"{sentence} Yes." for sentence in sentences_of(TARGETS)]
    hypothesis[1] = ""
    expected = sacrebleu.corpus_chrf(hypothesis, [sentences_of(TARGETS)]).score
    for reference in (corpus[1], TARGETS, sentences_of(TARGETS)):
        (system,) = evaluate({"mine": hypothesis}, reference, metrics=["chrF"])["systems"]
        assert system["name"] == "mine" and system["scores"] == {"chrf": pytest.approx(expected)}
    result = evaluate({"same": [*map(list, TARGETS)], "other": hypothesis}, corpus[1])
    assert result["systems"][0]["scores"]["bleu"] == pytest.approx(100)
    assert result["systems"][1]["p_values"]["bleu"] < 0.05
    with pytest.raises(DemptError, match="but 1 in the hypothesis"):
        evaluate({"short": hypothesis[:2]}, corpus[1])


def test_the_functions_are_found_although_the_commands_have_their_names():
    importlib.import_module("dempt_jax.cli.train")
    assert (dempt_jax.train, dempt_jax.evaluate) == (train, evaluate)
