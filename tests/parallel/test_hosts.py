"""Compares a job of two real processes on loopback with a single process."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from dempt_jax.decoding.multihost import assign
from dempt_jax.parallel.startup import LOST
from dempt_jax.text.documents import Document
from tests.support.commands import flags, json_lines
from tests.support.marks import slow
from tests.support.processes import checkpoints, finished, losses, started, wait_for

LOCAL = Path(__file__).parents[2] / "launch/local.sh"


@pytest.fixture(scope="module")
def command(keys, corpus):
    changes = {
        "data.valid.source": corpus[0],
        "data.valid.target": corpus[1],
        "train.steps": 16,
        "train.batch_tokens": 400,
        "train.checkpoint_every": 2,
        "train.valid_sentences": 3,
        "decode.length_margin": 2,
    }
    return lambda workdir, **more: ["train", *flags(keys | changes | more), "--workdir", workdir]


@pytest.fixture(scope="module")
def alone(command, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("alone")
    ((status, output, messages),) = finished(command(workdir))
    assert status == 0, messages
    return workdir, output


def test_training_through_kills_and_sigterm_matches_an_unbroken_process(command, alone, tmp_path):
    by_rows, by_weights = command(tmp_path), command(tmp_path, **{"mesh.fsdp": 2})
    for victim, steps, arguments in (1, 3, by_weights), (0, 7, by_rows):
        with started(arguments, arguments, DEMPT_TIMEOUT="10") as processes:
            wait_for(lambda: len(losses(tmp_path)) >= steps, processes[0])  # noqa: B023
            processes.pop(victim).popen.kill()
            status, _, messages = processes[0].result()
        assert status == LOST and "Lost contact with another process" in messages, messages
        assert "Traceback" not in messages

    with started(by_rows, by_rows) as processes:
        wait_for(lambda: len(losses(tmp_path)) >= 11, processes[0])
        processes[1].popen.send_signal(signal.SIGTERM)
        assert [process.result()[:2] for process in processes] == [(0, "")] * 2
    assert checkpoints(tmp_path)[-1] >= len(losses(tmp_path))
    assert not (tmp_path / "finished").exists()

    result = subprocess.run(
        [LOCAL, "--processes", "2", *map(str, by_weights)],
        env=os.environ | {"PYTHON": sys.executable},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert result.returncode == 0 and (tmp_path / "finished").exists(), result.stderr
    assert result.stderr.count("2 cpu device(s) as 1x2x1") == result.stderr.count("Resuming") == 1
    assert losses(tmp_path) == pytest.approx(losses(alone[0]), abs=1e-4)
    assert result.stdout.splitlines()[:-1] == alone[1].splitlines()[:-1] != []
    ours, theirs = (
        safetensors.numpy.load_file(w / "model/model.safetensors") for w in (tmp_path, alone[0])
    )
    for name in theirs:
        np.testing.assert_allclose(ours[name], theirs[name], 0, 1e-3)


@pytest.mark.parametrize("mesh", [[], slow(["--mesh.tensor=2"])], ids=["copies", "one mesh"])
def test_decoding_writes_one_file_in_order(dempt, model_folder, corpus, tmp_path, mesh):
    arguments = ["decode", "--model", model_folder, "--input", corpus[0], "--dtype=float32"]
    _, expected, warnings = dempt(*arguments)
    jobs = ([*arguments, *mesh, "--output", tmp_path / name] for name in "ab")
    leader, other = finished(*jobs)
    assert leader[:2] == other[:2] == (0, ""), leader[2]
    assert (tmp_path / "a").read_text(encoding="utf-8") == expected
    assert not (tmp_path / "b").exists() and "warning" not in other[2]
    said = [
        sorted(x for x in text.splitlines() if "warning" in x) for text in (leader[2], warnings)
    ]
    assert said[0] == said[1] != []


def test_scoring(dempt, model_folder, corpus):
    arguments = ["score", "--model", model_folder, "--source", corpus[0], "--target", corpus[1]]
    leader, other = finished(arguments, arguments)
    expected = json_lines(dempt(*arguments, "--dtype=float32")[1])
    assert json_lines(leader[1]) == [pytest.approx(line, abs=1e-3) for line in expected]
    assert other[:2] == (0, "")


@pytest.mark.parametrize(
    ("second", "words"),
    [
        ({"data.train.source": "absent"}, "In process 1: Cannot read absent"),
        slow({"seed": 1}, "differ in seed"),
        slow({}, "Not every host sees"),
    ],
)
def test_a_fault_of_one_host_stops_both_with_its_message(command, tmp_path, second, words):
    other = command(tmp_path / ("a" if second else "b"), **second)
    for status, _, messages in finished(command(tmp_path / "a"), other):
        assert status == 2 and words in messages.splitlines()[-1], messages


def test_hosts_get_equal_shares_of_the_text():
    sizes = np.random.default_rng(0).integers(1, 100, 60)
    loads = np.bincount(assign([Document(["a" * n]) for n in sizes], 4), sizes)
    assert len(loads) == 4 and np.ptp(loads) < 0.02 * loads.mean()
