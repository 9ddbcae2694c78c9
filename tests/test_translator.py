import shutil
import subprocess
import sys

import huggingface_hub
import jax
import pytest

from dempt_jax import DemptError, Translator

STATE = """
import csv, logging, os, random, signal, sys
import flax.linen, jax, numpy

def state():
    return (
        dict(os.environ), dict(jax.config.values), logging.root.level, logging.root.handlers[:],
        signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM), sys.excepthook,
        sys.unraisablehook, random.getstate(), numpy.geterr(), csv.field_size_limit(),
        sys.getrecursionlimit(), jax._src.xla_bridge.backends_are_initialized(),
    )

before = state()
from dempt_jax import *
after = state()
assert before[0] == after[0]
assert before[1].items() <= after[1].items()  # Libraries may declare further options.
assert before[2:] == after[2:]
"""


def test_importing_changes_no_global_state():
    assert subprocess.run([sys.executable, "-c", STATE]).returncode == 0


def test_a_string_may_be_prose_or_markdown(model):
    translator = Translator(model)
    a, b = translator.translate(["Le chat dort.", "Il a faim."])
    assert translator.translate("Le chat dort.\n\nIl a faim.\n") == f"{a}\n\n{b}\n"
    found = translator.translate("# Le chat dort.\n\n    code\n", format="markdown")
    assert found.replace("\\", "") == f"# {a}\n\n    code\n".replace("\\", "")


def test_a_repo_id_loads_as_its_folder_does(model_folder, tmp_path, monkeypatch):
    """The Hub's own client reads a cache that is laid out as a download leaves it."""
    repo, commit = tmp_path / "models--someone--adapter", "a" * 40
    shutil.copytree(model_folder, repo / "snapshots" / commit)
    (repo / "refs").mkdir()
    (repo / "refs/v1").write_text(commit)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    found = [
        Translator.load(x).score("Bonjour.", "Hello.") for x in ("someone/adapter@v1", model_folder)
    ]
    assert found[0] == found[1]
    with pytest.raises(DemptError, match="no folder someone/other"):
        Translator.load("someone/other")


def test_the_model_card(model_folder, llama):
    card = huggingface_hub.ModelCard.load(model_folder / "README.md")
    assert (card.data.pipeline_tag, card.data.language) == ("translation", ["en", "fr"])
    assert "dempt: fr to en" in card.text and str(llama) not in card.content


def test_after_warming_no_sentence_compiles_anything(model, caplog):
    translator, options = Translator(model), {"beam": 3, "fast": True}  # No other test has these.
    with pytest.raises(DemptError, match="at least 1"):
        translator.warm_up(0)
    with jax.log_compiles():
        translator.warm_up(**options)
        assert "Compiling" in caplog.text
        caplog.clear()
        for words in (1, 9, 30, 55):
            assert translator.translate("chat " * words, **options)
    assert "Compiling" not in caplog.text


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("a\ud800", {}, "ud800"),
        ("a", {"glossary": {"a": None}}, "both must be text"),
        ("a", {"fast": "no"}, "True or False"),
        ("a", {"length_margin": 10**9}, "length_margin"),
    ],
)
def test_what_cannot_be_translated_is_refused_by_name(model, text, options, message):
    with pytest.raises(DemptError, match=message):
        Translator(model).translate(text, **options)
