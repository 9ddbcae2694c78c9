"""The texts here are model-written."""

import json
from pathlib import Path

import pytest

from dempt_jax import read_documents
from tests.support.commands import assert_refused, in_subprocess, json_lines

FRENCH = [
    "Marguerite Duval est née à Toulouse en 1921.",
    "Elle a étudié la physique à Grenoble.",
    "En 1947, elle est partie pour Montréal.",
    "Son laboratoire comptait 35 techniciens.",
    "Qui se souvient encore de Marguerite ?",
]
ENGLISH = [
    "Marguerite Duval was born in Toulouse in 1921.",
    "She studied physics in Grenoble, and in 1947 she left for Montreal.",
    "Her laboratory had 35 technicians.",
    "All photographs on this page are shown by kind permission of the family, who keep the rights "
    "to them throughout the world and may withdraw them whenever they wish.",
    "Who still remembers Marguerite?",
]
LINKS = [([0], [0]), ([1, 2], [1]), ([3], [2]), ([], [3]), ([4], [4])]
CORPUS = [FRENCH[0], " ".join(FRENCH[1:3]), *FRENCH[3:]], [*ENGLISH[:3], ENGLISH[4]]
FLAGS = "--pair=fr-en", "--output=out", "--encoder=none", "--links=links.jsonl"
FILES = "--source=a.fr", "--target=a.en"


def write(name, *lines):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def links(*keys):
    records = json_lines(Path("links.jsonl").read_text(encoding="utf-8"))
    return [tuple(record[key] for key in keys) for record in records]


def corpus():
    sides = (read_documents(f"out/corpus.{code}") for code in ("fr", "en"))
    return [([*source], [*target]) for source, target in zip(*sides, strict=True)]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("a.fr", *FRENCH)
    write("a.en", *ENGLISH)


def test_two_files_without_jax_or_torch():
    result = in_subprocess("align", *FILES, *FLAGS, prelude="import sys; sys.modules['jax'] = None")
    assert result.returncode == 0 and "warning" not in result.stderr, result.stderr
    assert links("document", "source", "target") == [(0, *link) for link in LINKS]
    assert corpus() == [CORPUS] and (ENGLISH[3],) in links("target_text")


def test_folders_of_several_formats_become_a_corpus_for_prepare(dempt):
    for code, sentences in (("fr", FRENCH), ("en", ENGLISH)):
        write(f"{code}/guide.{code}.md", f"# {sentences[0]}", "", f"*{' '.join(sentences[1:])}*")
        write(f"{code}/letter_{code}.txt", " ".join(sentences))
        cues = (
            f"{n + 1}\n00:00:0{n},000 --> 00:00:0{n},900\n{s}\n" for n, s in enumerate(sentences)
        )
        write(f"{code}/film.srt", *cues)
        write(f"{code}/package.json", "{}")
    write("fr/alone.md", "Seul.")
    status, output, messages = dempt("align", "--source=fr", "--target=en", "--format=text", *FLAGS)
    assert status == 0 and "fr/alone.md" in messages and "en/package.json" in messages
    assert corpus() == [CORPUS] * 3
    assert dempt(*output.partition("Next: dempt ")[2].split())[0] == 0
    assert dempt("prepare", "--pair=fr-en", "--source=out", "--target=out")[0] == 0


def test_prepare_offers_it(dempt):
    write("a.en", *ENGLISH[1:])
    assert_refused(dempt("prepare", "--pair=fr-en", *FILES), "5 sentences", "dempt align")


@pytest.mark.parametrize("marks", [("<d>", "<d>"), ("", ""), ("<d>", ""), ("<d>", None)])
def test_documents_stay_apart(dempt, marks):
    for name, lines, mark in zip(("a.fr", "a.en"), (FRENCH, ENGLISH), marks, strict=True):
        write(name, *lines, *[mark] * (mark is not None), *lines)
    status, _, messages = dempt("align", *FILES, *FLAGS)
    assert status == 0 and corpus() == [CORPUS] * 2
    assert ("aligned as one" in messages) == (None in marks)


def test_blank_lines_on_one_side_keep_their_numbers(dempt):
    write("a.fr", FRENCH[0], "", *FRENCH[1:])
    assert dempt("align", *FILES, *FLAGS)[0] == 0 and corpus() == [CORPUS]
    assert links("source") == [([0],), ([2, 3],), ([4],), ([],), ([5],)]


def test_a_table_with_both_languages_is_realigned(dempt):
    write("a.tsv", "fr\ten", *map("\t".join, zip(FRENCH, ENGLISH, strict=True)))
    assert dempt("align", "--source=a.tsv", *FLAGS)[0] == 0 and corpus() == [CORPUS]


def test_min_score_thins_the_corpus_but_not_the_links(dempt):
    dempt("align", *FILES, *FLAGS)
    before = links("source", "target", "score")
    lowest = min(score for source, target, score in before if source and target)
    summary = json.loads(dempt("align", *FILES, *FLAGS, "--json", "--min-score", lowest + 1e-4)[1])
    assert len(corpus()[0][0]) == 4 - summary["below_min_score"] < 4
    assert links("source", "target", "score") == before


def test_chinese_sentences_are_joined_without_a_space(dempt):
    write("a.zh", "她生于1921年。", "她在1947年离开。")
    write("a.en", "She was born in 1921 and she left in 1947.")
    assert dempt("align", "--source=a.zh", "--target=a.en", *FLAGS, "--pair=zh-en")[0] == 0
    assert read_documents("out/corpus.zh")[0][0] == "她生于1921年。她在1947年离开。"


@pytest.mark.parametrize(
    ("flag", "words"),
    [
        ("--links=a.en", ["also an input"]),
        ("--source=out/corpus.fr", ["also an input"]),
        ("--links=out/../out/corpus.fr", ["two outputs"]),
        ("--target=a.fr", ["both the source and the target"]),
        ("--target=out", ["two files or two folders"]),
        ("--target=empty.en", ["empty.en has no text"]),
        ("--target=absent.en", ["Cannot read absent.en"]),
        ("--pair=fr", ["two languages"]),
        ("--min-score=2", ["min_score"]),
        ("--min-score=1", ["Lower --min-score"]),
        ("--encoder=out", ["sentence encoder", "--encoder none"]),
    ],
)
def test_a_refusal_changes_no_file(dempt, flag, words):
    dempt("align", *FILES, *FLAGS)
    write("empty.en")

    def contents():
        return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}

    before = contents()
    assert_refused(dempt("align", *FILES, *FLAGS, flag), *words)
    assert contents() == before


def test_a_failed_download_names_the_way_without_one(dempt, monkeypatch):
    def offline(*_, **__):
        raise ConnectionError("no network")

    monkeypatch.setattr("huggingface_hub.snapshot_download", offline)
    result = dempt("align", *FILES, "--pair=fr-en", "--output=out")
    assert_refused(result, "could not be downloaded (no network)", "--encoder none")
