"""Runs that stop, in each way that they can, against an unbroken one."""

import errno
import os
import shutil
import signal

import filelock
import jax
import numpy as np
import pytest

from dempt_jax.training import loop
from dempt_jax.training.batches import Batches
from dempt_jax.training.config import load_config
from dempt_jax.training.metrics_log import MetricsLog
from dempt_jax.training.step import make_train_step
from tests.support.commands import flags, in_subprocess, json_lines
from tests.support.processes import checkpoints


def history(workdir):
    lines = json_lines((workdir / "metrics.jsonl").read_text())
    return [(line["step"], line["loss"]) for line in lines]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def unbroken(keys, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("unbroken")
    loop.train(load_config("base", keys), workdir)
    return workdir


@pytest.fixture(scope="module")
def stopped(keys, tmp_path_factory):
    """A run that was interrupted in its second epoch, one step after a checkpoint."""
    workdir, rows_of = tmp_path_factory.mktemp("stopped"), Batches.rows_of

    def interrupting(self, step):
        if step > self.per_epoch + 2 and step % 2 == 0:
            assert step - 2 < 2 * self.per_epoch
            raise KeyboardInterrupt
        return rows_of(self, step)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Batches, "rows_of", interrupting)
        loop.train(load_config("base", keys), workdir)
    assert history(workdir)[-1][0] == checkpoints(workdir)[-1] + 1
    return workdir


@pytest.fixture
def work(stopped, tmp_path):
    return shutil.copytree(stopped, tmp_path / "work")


@pytest.fixture
def assert_resumes(dempt, keys, unbroken):
    def check(workdir, step, **changes):
        status, _, messages = dempt("train", *flags(keys | changes), "--workdir", workdir)
        assert status == 0 and f"Resuming after step {step} " in messages
        assert history(workdir) == history(unbroken)
        name = "model/model.safetensors"
        assert (workdir / name).read_bytes() == (unbroken / name).read_bytes()

    return check


def test_a_copied_folder_resumes_exactly_and_leaves_the_original(stopped, work, assert_resumes):
    before = contents(stopped)
    assert_resumes(work, checkpoints(work)[-1])
    assert contents(stopped) == before


def test_a_finished_run_does_nothing_more(unbroken, tmp_path, assert_resumes):
    work = shutil.copytree(unbroken, tmp_path / "work")
    assert_resumes(work, history(unbroken)[-1][0])
    shutil.rmtree(work / "model")
    assert_resumes(work, history(unbroken)[-1][0])


def test_moved_data_and_backbone_resume(work, corpus, llama, tmp_path, assert_resumes):
    moved = {
        "data.train.source": shutil.copy(corpus[0], tmp_path),
        "backbone.name": shutil.copytree(llama, tmp_path / "backbone"),
    }
    assert_resumes(work, checkpoints(work)[-1], **moved)


KILL_BEFORE_THE_RENAME = """
import os, signal, sys
def hook(event, arguments):
    if event == "os.rename" and os.path.basename(arguments[1]).isdigit():
        os.kill(os.getpid(), signal.SIGKILL)
sys.addaudithook(hook)
"""


def test_killed_during_a_save(work, keys, assert_resumes):
    last = checkpoints(work)[-1]
    result = in_subprocess("train", *flags(keys), "--workdir", work, prelude=KILL_BEFORE_THE_RENAME)
    assert result.returncode == -signal.SIGKILL
    assert checkpoints(work)[-1] == last and list(work.glob(f"checkpoints/{last + 2}.*"))
    assert_resumes(work, last)


NO_ROOM_FOR_A_CHECKPOINT = """
import asyncio, atexit, resource, signal
from dempt_jax.training.checkpoints import Checkpoints
save = Checkpoints.save
def limited(*arguments):
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))
    save(*arguments)
    arguments[0].wait()
Checkpoints.save = limited
atexit.register(asyncio.sleep, 0)  # A dropped coroutine, as Orbax leaves in some runs.
"""


def test_no_room_for_a_checkpoint(work, keys, assert_resumes):
    last = checkpoints(work)[-1]
    result = in_subprocess(
        "train", *flags(keys), "--workdir", work, prelude=NO_ROOM_FOR_A_CHECKPOINT
    )
    assert result.returncode == 2 and "Traceback" not in result.stderr
    assert os.strerror(errno.EFBIG) in result.stderr.splitlines()[-1]
    assert_resumes(work, last)


def test_no_room_for_the_metrics(work, keys, dempt, monkeypatch, assert_resumes):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    last = checkpoints(work)[-1]
    with monkeypatch.context() as patch:
        patch.setattr(MetricsLog, "write", full)
        status, _, messages = dempt("train", *flags(keys), "--workdir", work)
    assert status == 2 and os.strerror(errno.ENOSPC) in messages
    assert_resumes(work, last)


def test_a_loss_that_turns_nan(work, keys, dempt, monkeypatch, assert_resumes):
    last, model = checkpoints(work)[-1], contents(work / "model")

    def poisoned(*arguments):
        step = make_train_step(*arguments)
        return lambda state, b, batch: step(state, jax.tree.map(not_a_number, b), batch)

    def not_a_number(weight):
        return weight * np.nan if weight.dtype == np.float32 else weight

    with monkeypatch.context() as patch:
        patch.setattr(loop, "make_train_step", poisoned)
        status, _, messages = dempt("train", *flags(keys), "--workdir", work)
    assert status == 2 and f"stopped at step {last + 1}" in messages and "NaN" in messages
    assert contents(work / "model") == model
    assert_resumes(work, last)


def test_another_config_is_refused_by_its_keys(work, keys, corpus, dempt):
    before = contents(work)
    changes = {"seed": 1, "prompt.length": 6, "data.train.target": corpus[0], "train.log_every": 2}
    status, _, messages = dempt("train", *flags(keys | changes), "--workdir", work)
    assert status == 2 and "log_every" not in messages
    for words in ("seed was 0 and is now 1", "prompt.length was 5", "data.train.target was"):
        assert words in messages
    assert contents(work) == before


def test_two_runs_cannot_share_a_folder(work, keys, dempt):
    with filelock.FileLock(work / ".lock"):
        status, _, messages = dempt("train", *flags(keys), "--workdir", work)
    assert status == 2 and "Another run is using" in messages
