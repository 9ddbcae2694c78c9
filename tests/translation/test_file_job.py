"""Long jobs: batches, whole outputs, resuming, and the ways to stop one."""

import gzip
import os
import signal
import subprocess
import sys
from dataclasses import replace

import pytest

from dempt_jax import DemptError, Translator, read_documents
from dempt_jax.backends.local.backend import LocalBackend
from dempt_jax.translation import batching
from dempt_jax.translation.brief import Brief
from dempt_jax.translation.dispatch import Dispatcher
from dempt_jax.translation.file_job import FileJob
from dempt_jax.translation.journal import journal_for
from dempt_jax.translation.pipeline import _job_key
from tests.support.commands import assert_refused
from tests.support.files import by_sentence, run_job, side
from tests.support.tiny import SOURCES


def test_batches_are_bounded_and_a_part_has_the_context_before_it(tmp_path, monkeypatch):
    monkeypatch.setattr(batching, "PART", 10)
    monkeypatch.setattr(batching, "LEAD", 2)
    text = "".join(f"a{n}\n" for n in range(25)) + "<d>\n" + "b\n<d>\n" * 100
    (tmp_path / "in").write_text(text)
    batches = []

    def translate(documents):
        batches.append(documents)
        return by_sentence(str.upper)(documents)

    run_job(FileJob.plan(str(tmp_path / "in"), tmp_path / "out.gz", side()), translate, size=10)
    written = gzip.decompress((tmp_path / "out.gz").read_bytes()).decode()
    assert written == text.upper().replace("<D>", "<d>")
    assert max(sum(map(len, batch)) for batch in batches) == 12 and batches[1][0][0] == "a8"


def test_a_folder_appears_whole_or_not_at_all(tmp_path):
    files = {"a.md": "# Un `x`\n", "sub/b.srt": "1\n0:01,0 --> 0:02,0\nDeux\n", "c.png": "trois"}
    for name, text in (files | {"empty.txt": ""}).items():
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "in" / name).write_text(text)
    job = FileJob.plan(str(tmp_path / "in"), output := tmp_path / "out", side())
    with pytest.raises(ZeroDivisionError):
        run_job(job, lambda _: 1 / 0)
    assert os.listdir(tmp_path) == ["in"]
    run_job(job, by_sentence(lambda s: s.replace("Un", "One").replace("Deux", "Two")))
    found = [(output / name).read_text() for name in (*files, "empty.txt")]
    assert found == ["# One `x`\n", "1\n0:01,0 --> 0:02,0\nTwo\n", "trois", ""]
    with pytest.raises(DemptError, match="also an input"):
        FileJob.plan(str(tmp_path / "in"), tmp_path / "in/out", side())


def test_prose_in_a_folder_leaves_its_markdown_markdown(tmp_path):
    (folder := tmp_path / "in").mkdir()
    for name in ("a.txt", "b.md"):
        (folder / name).write_text("Le chat dort. Il a faim.\n\n```\nchat\n```\n")
    job = FileJob.plan(str(folder), tmp_path / "out", side(format="text"))
    run_job(job, by_sentence(lambda s: s.replace("chat", "cat").replace("Il a faim", "Hungry")))
    found = [(tmp_path / "out" / name).read_text() for name in ("a.txt", "b.md")]
    assert found == [f"Le cat dort. Hungry.\n\n```\n{word}\n```\n" for word in ("cat", "chat")]


def test_an_interrupted_job_resumes(model, corpus, tmp_path, monkeypatch):
    translator, output = Translator(model), tmp_path / "out"
    output.write_text("earlier work")
    asked, real = [], Dispatcher.replies

    def interrupted(dispatcher, documents):
        asked.append(set(documents))
        for place, reply in sorted(real(dispatcher, documents)):
            if place.document == 2 and len(asked) < 3:
                raise KeyboardInterrupt
            yield place, reply

    monkeypatch.setattr(Dispatcher, "replies", interrupted)
    for beam in (4, 1):
        with pytest.raises(KeyboardInterrupt):
            translator.translate_file(corpus[0], output, beam=beam)
    assert output.read_text() == "earlier work"
    translator.translate_file(corpus[0], output, beam=4)
    assert asked == [{0, 1, 2}, {0, 1, 2}, {2}]  # Another beam had no use for the first one's work.
    assert read_documents(output) == translator.translate(SOURCES, beam=4)
    assert os.listdir(tmp_path) == ["out"]


def test_two_jobs_cannot_share_an_output(tmp_path):
    with (
        journal_for(tmp_path / "out"),
        pytest.raises(DemptError, match="Another job"),
        journal_for(tmp_path / "out"),
    ):
        pass


def test_an_output_is_never_an_input(dempt, model_folder, corpus, tmp_path):
    (terms := tmp_path / "terms").write_text("chat\tcat\n")
    (tmp_path / "link").symlink_to(corpus[0])
    decode = "decode", "--model", model_folder, "--input", corpus[0], "--glossary", terms
    for output in (terms, tmp_path / "link"):
        assert_refused(dempt(*decode, "--output", output), "also an input")


@pytest.mark.parametrize("interrupt", [False, True])
def test_a_closed_pipe_and_ctrl_c_end_quietly(model_folder, corpus, interrupt):
    process = subprocess.Popen(
        [
            sys.executable,
            "-m",
            "dempt_jax",
            "decode",
            "--model",
            model_folder,
            "--input",
            corpus[0],
        ],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    assert "one sentence a line" in process.stderr.readline()
    process.send_signal(signal.SIGINT) if interrupt else process.stdout.close()
    assert all(line.startswith(("warning: ", "Translating")) for line in process.stderr)
    assert process.wait() == (130 if interrupt else 141)


def test_every_setting_is_part_of_a_journals_key(model):
    def key(settings=model.settings, **search):
        backend = LocalBackend(replace(model, settings=settings), search=search)
        return _job_key(backend, Brief(backend.languages))

    settings, framing = model.settings, model.settings.text.framing
    keys = [
        key(),
        key(prune=0.5),
        key(raw=False),
        key(replace(settings, prompt=replace(settings.prompt, template="chat"))),
        key(replace(settings, text=replace(settings.text, framing=replace(framing, opening=(1,))))),
    ]
    assert len({*keys}) == len(keys) and key(batch_size=3) == keys[0]
