"""Random histories of a folder: jobs, edits, failed writes and kills never lose an edited byte."""

import contextlib
import errno
import os
import shutil
import tempfile
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from dempt_jax import DemptError
from dempt_jax.outputs import Outputs
from dempt_jax.translation.file_job import FileJob
from tests.support.files import by_sentence, run_job, side
from tests.support.scripted import tree, write_files

NAMES = st.sampled_from(["a.md", "b.png", "sub/c.md", "sub/deep/d.png", "other/e.md"])


@contextlib.contextmanager
def before_write(number, action):
    """Calls `action` before the rename or `fsync` with this number."""
    calls = iter(range(1 << 30))

    def counted(real):
        def call(*arguments):
            if next(calls) == number:
                action()
            return real(*arguments)

        return call

    with mock.patch("os.replace", counted(os.replace)), mock.patch("os.fsync", counted(os.fsync)):
        yield


class Folder(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.root = Path(tempfile.mkdtemp())
        self.source, self.output = self.root / "in", self.root / "site/out"
        #: What the user has written in the output, and has not allowed a job to replace.
        self.edits = {}
        self.version = 0
        self.change_source("a.md")

    def teardown(self):
        shutil.rmtree(self.root)

    def visible(self):
        return {name: content for name, content in tree(self.output).items() if name[0] != "."}

    def expected(self):
        sources = tree(self.source).items()
        return {name: text.upper() if name.endswith(".md") else text for name, text in sources}

    def run(self, overwrite=False):
        job = FileJob.plan(str(self.source), self.output, side(), overwrite=overwrite)
        run_job(job, by_sentence(str.upper))

    @rule(name=NAMES)
    def change_source(self, name):
        self.version += 1
        write_files({self.source / name: f"version {self.version}\n"})

    @rule(name=NAMES.filter(lambda name: name != "a.md"))
    def delete_source(self, name):
        (self.source / name).unlink(missing_ok=True)

    @rule(name=NAMES)
    def edit_output(self, name):
        self.version += 1
        self.edits[name] = f"edit {self.version}\n".encode()
        write_files({self.output / name: self.edits[name]})

    @rule(name=NAMES)
    def delete_output(self, name):
        self.edits.pop(name, None)
        (self.output / name).unlink(missing_ok=True)

    @rule(overwrite=st.booleans())
    def job(self, overwrite):
        before, conflicts = self.visible(), self.edits.keys() & self.expected().keys()
        if conflicts and not overwrite:
            with pytest.raises(DemptError) as refusal:
                self.run()
            assert all(name in str(refusal.value) for name in conflicts)
            assert self.visible() == before
            return
        self.run(overwrite)
        assert self.visible() == before | self.expected()
        assert not [*self.root.rglob("*partial*")]
        self.edits = {name: text for name, text in self.edits.items() if name not in conflicts}

    @rule(number=st.integers(0, 14), overwrite=st.booleans(), interrupt=st.booleans())
    def failing_job(self, number, overwrite, interrupt):
        def fail():
            raise KeyboardInterrupt if interrupt else OSError(errno.ENOSPC, "No space left")

        before = self.visible()
        try:
            with before_write(number, fail):
                self.run(overwrite)
        except (DemptError, KeyboardInterrupt):
            assert self.visible() == before
        else:
            self.edits = {k: v for k, v in self.edits.items() if k not in self.expected()}

    @rule(number=st.integers(0, 14))
    def killed_job(self, number):
        """Leaves the disk as it was at one moment of a job, with nothing cleaned up."""
        site, moment = self.output.parent, self.root / "moment"
        with (
            contextlib.suppress(DemptError),
            before_write(number, lambda: shutil.copytree(site, moment)),
        ):
            self.run()
        if moment.exists():
            shutil.rmtree(site)
            moment.rename(site)

    @invariant()
    def no_edit_is_lost(self):
        assert self.visible().items() >= self.edits.items()


TestFolder = Folder.TestCase
TestFolder.settings = settings(max_examples=150, stateful_step_count=15)


@pytest.mark.parametrize("number", range(6))
def test_single_files_appear_together(tmp_path, number):
    write_files(dict.fromkeys(paths := [tmp_path / "a", tmp_path / "b"], "old"))
    failure = mock.Mock(side_effect=OSError(errno.EIO, "Broken"))
    with pytest.raises(DemptError, match="Broken"), before_write(number, failure):  # noqa: SIM117
        with Outputs(files=paths).writing() as stage:
            for path in paths:
                stage.write(path, b"new")
    assert tree(tmp_path) == {"a": b"old", "b": b"old"}


def test_two_commands_cannot_write_one_folder_at_once(tmp_path):
    outputs = Outputs(folder=tmp_path, members=[tmp_path / "a"])
    with outputs.writing() as stage:
        stage.write(tmp_path / "a", b"first")
        with pytest.raises(DemptError, match="Another job"), outputs.writing():
            pass
    assert (tmp_path / "a").read_bytes() == b"first"
