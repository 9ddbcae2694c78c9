"""Runs the commands of docs/adapting.md, on a tiny backbone and without an encoder."""

import re
import shlex

import docx

from dempt_jax import read_documents
from dempt_jax.config.presets import SAMPLE
from tests.support.commands import ROOT, json_lines


def write_docx(path, sentences):
    document = docx.Document()
    document.add_paragraph(" ".join(sentences))
    path.parent.mkdir(parents=True, exist_ok=True)
    document.save(path)


def test_from_old_documents_to_a_translated_word_file(dempt, chat, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    french, english = (read_documents(SAMPLE / f"train.{lang}")[:4] for lang in ("fr", "en"))
    for lang, documents in (("fr", french), ("en", english)):
        for n, document in enumerate(documents):
            write_docx(tmp_path / f"old/{lang}/{n}.docx", document)
    write_docx(tmp_path / "new.docx", [french[0][0], "Tout change."])
    smaller = {
        "align": ["--encoder=none"],
        "train": [f"--config.backbone.name={chat[0]}", "--config.train.valid_bleu=False"],
        "decode": ["--beam=1"],
    }
    page = (ROOT / "docs/adapting.md").read_text().replace("\\\n", "")
    for line in re.findall(r"^ +dempt (.*)", page, re.MULTILINE):
        command, *arguments = shlex.split(line)
        status, _, messages = dempt(command, *arguments, *smaller.get(command, ()))
        assert status == 0, messages
    records = json_lines((tmp_path / "new.jsonl").read_text())
    assert [record["origin"] for record in records] == ["memory", "model"]
    assert docx.Document(tmp_path / "new.en.docx").paragraphs[0].text.startswith(english[0][0])
