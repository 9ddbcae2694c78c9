"""Runs that get SIGKILL or SIGTERM, against an unbroken one. DEMPT_KILLS is how many are killed."""

import os
import random
import signal
import time

import pytest

from dempt_jax.training import loop, validation
from dempt_jax.training.config import load_config
from tests.support.commands import flags, json_lines
from tests.support.marks import slow_but
from tests.support.processes import checkpoints, finished, losses, started, wait_for

STEPS = 24


@pytest.fixture(scope="module")
def keys(keys, corpus):
    valid = {"data.valid.source": corpus[0], "data.valid.target": corpus[1]}
    return keys | valid | {"train.steps": STEPS, "train.valid_every": 8, "train.keep_best": "loss"}


def outcome(workdir):
    lines = json_lines((workdir / "metrics.jsonl").read_text())
    history = [(line["step"], line["loss"], line.get("valid_loss")) for line in lines]
    return history, *((workdir / f"model/model.{e}").read_bytes() for e in ("json", "safetensors"))


@pytest.fixture(scope="module")
def unbroken(keys, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("unbroken")
    assert finished(["train", *flags(keys), "--workdir", workdir])[0][0] == 0
    return outcome(workdir)


@pytest.mark.parametrize("seed", slow_but(range(int(os.environ.get("DEMPT_KILLS", 2))), 0))
def test_killed_at_a_random_moment(keys, unbroken, tmp_path, seed):
    command, rng = ["train", *flags(keys), "--workdir", tmp_path], random.Random(seed)
    step = rng.randrange(STEPS - 6)
    with started(command) as (process,):
        wait_for(
            lambda: (tmp_path / "run.json").exists() and len(losses(tmp_path)) >= step, process
        )
        if seed % 2 == 0:  # Half of the kills wait for a save to be under way.
            wait_for(lambda: any(tmp_path.glob("checkpoints/*tmp*")), process)
        time.sleep(rng.uniform(0, 0.1 if seed % 2 else 0.02))
        process.popen.kill()
        assert process.result()[0] == -signal.SIGKILL
    print("killed with", sorted(path.name for path in tmp_path.glob("checkpoints/*")))
    ((status, _, messages),) = finished(command)
    assert status == 0, messages
    assert outcome(tmp_path) == unbroken


def test_sigterm_in_a_validation_loses_neither_steps_nor_scores(keys, tmp_path, monkeypatch):
    config = load_config("base", keys | {"train.checkpoint_every": 100})
    loop.train(config, tmp_path / "unbroken")
    work, score = tmp_path / "work", validation.label_scores
    work.mkdir()
    (work / "finished").touch()  # Of an earlier run, whose results were deleted.

    def signalled(*arguments):
        if (work / "model").exists():  # The validation before the first step is over.
            os.kill(os.getpid(), signal.SIGTERM)
        return score(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(validation, "label_scores", signalled)
        for _ in range(2):
            assert loop.train(config, work) is None
    assert checkpoints(work) == [8] and not (work / "finished").exists()
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    assert loop.train(config, work) and (work / "finished").exists()
    assert outcome(work) == outcome(tmp_path / "unbroken")
