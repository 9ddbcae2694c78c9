"""What a release wrote must keep opening, and what it offered must keep working.

`make.py` wrote each `v*` folder with that release's code. Never remake one. Their `systems/` have
a work folder for each system, stopped after step 2 of 4. Beside each, `expected.json` has what the
release scored and translated with that model, and the losses of an unbroken run. `v1/work` is a
DeMPT folder from before most config keys existed.
"""

import json
import shutil
import subprocess
from pathlib import Path
from unittest import mock

import pytest

from dempt_jax import Translator, read_documents
from dempt_jax.config.schema import Config, PromptConfig
from dempt_jax.training.workdir import with_recorded_prompt
from tests.released.interface import public_interface
from tests.support.commands import flags, json_lines

HERE = Path(__file__).parent
RUNS = sorted(str(path.parent.relative_to(HERE)) for path in HERE.glob("v*/**/expected.json"))
RELEASES = sorted(path.name for path in HERE.glob("v*"))


@pytest.fixture
def enter(tmp_path, monkeypatch):
    """Makes a copy of a release's folder the working directory."""
    return lambda release: monkeypatch.chdir(shutil.copytree(HERE / release, tmp_path / release))


@pytest.fixture(params=RUNS)
def run(request, enter):
    """A stopped work folder, and what is expected of it."""
    release, _, folder = request.param.partition("/")
    enter(release)
    return Path(folder, "work"), json.loads(Path(folder, "expected.json").read_text())


def test_every_system_gets_a_released_run():
    from dempt_jax.config.system_names import BUILT_IN
    from tests.released.make import SYSTEMS

    assert SYSTEMS.keys() >= {*BUILT_IN}


def test_the_model_scores_and_translates_as_it_did(run):
    work, expected = run
    translator, sources = Translator.load(work), read_documents("a.fr")
    logprobs = [score.logprob for score in translator.score(sources, read_documents("a.en"))]
    assert logprobs == pytest.approx(expected["logprobs"], abs=1e-3)
    if "translations" in expected:
        raw = Path.cwd().name == "v1"  # That release had no second search.
        assert [*map(list, translator.translate(sources, raw=raw))] == expected["translations"]


def test_the_run_goes_on_as_it_did(dempt, run):
    work, expected = run
    status, _, messages = dempt(
        "train", *flags(expected["keys"], exactly=True), f"--workdir={work}"
    )
    assert status == 0 and "Resuming after step 2 " in messages
    losses = [line["loss"] for line in json_lines((work / "metrics.jsonl").read_text())]
    assert losses == pytest.approx(expected["losses"], abs=1e-4)


def test_a_run_keeps_its_prompts_when_its_config_gains_shots(enter):
    enter("v1")
    config = Config(prompt=PromptConfig(shots=2))
    assert with_recorded_prompt(Path("systems/dempt/work"), config).prompt.shots is None
    assert with_recorded_prompt(Path("new"), config).prompt.shots == 2


@pytest.mark.parametrize("release", RELEASES)
def test_a_finished_experiment_runs_no_step_again(dempt, enter, release):
    enter(release)
    with mock.patch.object(subprocess, "call", side_effect=AssertionError("a step was started")):
        status, output, _ = dempt(
            "experiment", "--config=grid.py", "--workdir=experiment", "--json"
        )
    scores = [row["scores"] for row in json.loads(output)["systems"]]
    assert status == 0 and scores == json.loads(Path("experiment.json").read_text())


@pytest.mark.parametrize("release", RELEASES)
def test_filled_sheets_give_the_same_means(dempt, enter, release):
    enter(release)
    rows = json.loads(dempt("assess", "--sheets=sheets", "--json")[1])["systems"]
    expected = json.loads(Path("sheets.json").read_text())
    assert [row["scores"] for row in rows] == [*map(pytest.approx, expected)]


@pytest.mark.parametrize("release", RELEASES)
def test_every_released_name_flag_and_key_is_still_there(release):
    released = (HERE / release / "interface.txt").read_text().splitlines()
    assert set(released) - set(public_interface()) == set()
