"""A format that is added to the table works everywhere, even a binary one."""

import io
import zipfile

import pytest

from dempt_jax import DemptError, Document, Translator, read_documents
from dempt_jax.formats import registry
from dempt_jax.formats.common.pieces import Piece, Reader
from dempt_jax.formats.registry import Format
from dempt_jax.translation.file_job import FileJob
from tests.support.files import by_sentence, run_job, side

PICTURE = bytes(range(256))


def archive(text):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as file:
        file.writestr("picture", PICTURE)
        file.writestr("text", text)
    return buffer.getvalue()


def members(content):
    file = zipfile.ZipFile(io.BytesIO(content))
    return {name: file.read(name) for name in file.namelist()}


def read(stream, side):
    with stream.open() as file:
        lines = members(file.read())["text"].decode().splitlines()
    return Reader(lambda: iter([Piece.plain(1, lines, "\n".join)]), "a zipped text")


def write(stream, pieces):
    yield archive("".join(piece.write(translations) for piece, translations in pieces))


@pytest.fixture(autouse=True)
def zipped_format():
    def recognise(head):
        return head.stream.head().startswith(b"PK")

    zipped = Format("zipped", "document", read, suffixes=("zt",), recognise=recognise, write=write)
    registry.FORMATS.insert(0, zipped)
    yield
    del registry.FORMATS[0]


@pytest.mark.parametrize("name", ["a.zt", "unnamed"])
def test_it_is_recognised_by_suffix_or_content(tmp_path, name):
    (tmp_path / name).write_bytes(archive("Été.\nDeux."))
    assert read_documents(tmp_path / name, encoding="cp1252") == [Document(["Été.", "Deux."])]


def test_a_folder_job_translates_it(tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.zt").write_bytes(archive("un\ndeux"))
    run_job(FileJob.plan(str(tmp_path / "in"), tmp_path / "out", side()), by_sentence(str.upper))
    assert members((tmp_path / "out/a.zt").read_bytes()) == {
        "picture": PICTURE,
        "text": b"UN\nDEUX",
    }


def test_decode_takes_its_name(dempt, model_folder, tmp_path):
    (tmp_path / "a.txt").write_bytes(archive("Bonjour."))
    files = "--input", tmp_path / "a.txt", "--output", tmp_path / "b"
    status, _, messages = dempt("decode", "--model", model_folder, "--format=zipped", *files)
    assert status == 0 and "a zipped text." in messages
    expected = Translator.load(model_folder).translate("Bonjour.")
    assert members((tmp_path / "b").read_bytes())["text"].decode() == expected


def test_an_unknown_name_is_refused_with_the_known_ones(tmp_path):
    (tmp_path / "a").write_text("Bonjour.")
    with pytest.raises(DemptError, match=r"'word'; it must be one of: zipped, .*markdown"):
        read_documents(tmp_path / "a", format="word")
