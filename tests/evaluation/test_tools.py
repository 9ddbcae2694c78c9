"""Checks BlonDe and COMET against their own programs, which `dempt install` must have set up."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from dempt_jax import Document, read_documents
from dempt_jax.config.presets import SAMPLE
from dempt_jax.evaluation.blonde import measure_blonde
from dempt_jax.evaluation.compared_texts import Segments
from dempt_jax.evaluation.tools import find_tool
from tests.support.commands import assert_refused, real_data, write_documents
from tests.support.scored import damaged, flat

BLONDE = """
import json, sys, blonde
print([100 * float(blonde.BLONDE().corpus_score(*sides).score) for sides in json.load(sys.stdin)])
"""


@pytest.fixture
def tool(monkeypatch):
    def find(name):
        if not Path(os.environ.get("DEMPT_TOOLS", "-"), "tools", name).exists():
            pytest.skip(f"set DEMPT_TOOLS to the cache that has {name}")
        monkeypatch.setenv("DEMPT_CACHE", os.environ["DEMPT_TOOLS"])
        monkeypatch.delenv("PYTHONPATH")
        return Path(find_tool(name))

    return find


@pytest.mark.parametrize("file", [None, "news-commentary/fr-en/test.en"])
def test_blonde_is_the_packages_own(dempt, tool, tmp_path, file):
    python, truth = tool("blonde"), read_documents(real_data(file) if file else SAMPLE / "train.en")
    truth = truth[:4]
    system, other = damaged(truth, 0), damaged(truth, 1)
    # The package would drop all that follows the empty document.
    paths = [
        write_documents(tmp_path / str(n), [own[0], Document([]), *own[1:]])
        for n, own in enumerate([truth, other, system])
    ]
    flags = "--reference", *paths[:2], "--hypothesis", paths[2], "--metrics=blonde,d-blonde"
    (found,) = json.loads(dempt("evaluate", *flags, "--json")[1])["systems"]
    forms = (list, lambda d: [" ".join(d)])
    cases = [[[*map(f, system)], [[*map(f, truth)], [*map(f, other)]]] for f in forms]
    expected = subprocess.check_output([python, "-c", BLONDE], input=json.dumps(cases), text=True)
    assert list(found["scores"].values()) == pytest.approx(json.loads(expected), abs=1e-9)
    low, high = found["intervals"]["blonde"]
    assert low < found["scores"]["blonde"] < high


def test_resamples_use_the_packages_formula(tool):
    tool("blonde")
    reference = ["Then Mary said that she had seen it.", "But he left."]
    systems = [reference, ["Mary says he saw it", "He has left."], ["Yes", ""], ["", ""]]
    measured = measure_blonde(Segments(None, [reference], systems))
    combined = [measured.combine(own.sum(0)) for own in measured.statistics]
    assert combined == pytest.approx(measured.scores) and len(set(combined)) == 4


def test_comet_is_the_programs_own(dempt, tool, corpus, tmp_path):
    program, truth = tool("comet"), read_documents(corpus[1])
    maker = Path(__file__).parents[1] / "support/make_comet.py"
    subprocess.run([program.with_name("python"), "-P", maker, tmp_path], check=True)
    checkpoint, system = tmp_path / "checkpoints/model.ckpt", damaged(truth, 0)
    sides = {"-s": read_documents(corpus[0]), "-r": truth, "-t": system}
    command = [program, "--model", checkpoint, "--gpus=0", "--to_json", tmp_path / "own"]
    for flag, side in sides.items():
        (tmp_path / flag).write_text("\n".join([*flat(side), *map(" ".join, side)]))
        command += [flag, tmp_path / flag]
    subprocess.run(command, check=True)
    (records,) = json.loads((tmp_path / "own").read_text()).values()
    scores = [record["COMET"] for record in records]

    paths = corpus[1], write_documents(tmp_path / "system", system)
    flags = "--source", corpus[0], "--reference", corpus[1], "--hypothesis", *paths, "--json"
    arguments = "evaluate", *flags, "--metrics=comet,d-comet", "--comet-model"
    first, second = json.loads(dempt(*arguments, checkpoint)[1])["systems"]
    expected = {"comet": sum(scores[:10]) / 10, "d-comet": sum(scores[10:]) / 3}
    assert second["scores"] == pytest.approx(expected, abs=1e-5) != first["scores"]
    assert_refused(dempt(*arguments, tmp_path / "absent.ckpt"), "comet-score failed")
