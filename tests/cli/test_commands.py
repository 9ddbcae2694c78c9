from dataclasses import asdict
from unittest import mock

import pytest

from dempt_jax import Translator
from dempt_jax.cli.main import COMMANDS
from dempt_jax.config.fast import FAST_SEARCH, FAST_TRAINING
from dempt_jax.config.parsing import flatten
from dempt_jax.models.llm.source import FrozenLlm
from tests.support.commands import assert_refused, flags, in_subprocess, json_lines
from tests.support.tiny import SOURCES


@pytest.mark.parametrize("name", COMMANDS)
def test_help_needs_no_jax(name):
    result = in_subprocess(name, "--help", prelude="import sys; sys.modules['jax'] = None")
    assert result.returncode == 0 and f"usage: dempt {name}" in result.stdout


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"data.train.source": "absent.fr"}, "Cannot read absent.fr"),
        ({"data.valid.source": "valid.fr"}, "Set both data.valid.source and data.valid.target"),
        ({"data.train.target": "short.en"}, "Document 1 has 5 sentences"),
        ({"train.setps": 3}, "Did you mean train.steps?"),
        ({"data.target_lang": ""}, "data.target_lang"),
        ({"backbone.name": "gpt"}, "model type 'gpt2'"),
        ({"data.format": "pdf"}, "format is 'pdf'; it must be one of"),
        ({"mesh.data": 99}, "mesh.data is 99"),
    ],
)
def test_train_refuses_before_it_loads_weights(dempt, keys, tmp_path, monkeypatch, changes, words):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(FrozenLlm, "load", None)
    (tmp_path / "short.en").write_text("One.\n<d>\n")
    (tmp_path / "gpt").mkdir()
    (tmp_path / "gpt/config.json").write_text('{"model_type": "gpt2"}')
    assert_refused(dempt("train", *flags(keys | changes)), words)


def test_decode_keeps_the_layout_through_pipes_and_files(dempt, model_folder, tmp_path):
    text = "<d>\nLe chat dort.\n\nIl rêve.\n<d>\nBonjour.\n"
    piped = in_subprocess("decode", "--model", model_folder, "--beam=2", stdin=text, LC_ALL="C")
    (a, b), (c,) = Translator.load(model_folder).translate(
        [["Le chat dort.", "Il rêve."], ["Bonjour."]], beam=2
    )
    assert piped.stdout == f"<d>\n{a}\n\n{b}\n<d>\n{c}\n"
    source, output = tmp_path / "in", tmp_path / "out"
    source.write_text(text, encoding="utf-16", newline="\r\n")
    files = "--input", source, "--output", output
    assert dempt("decode", "--model", model_folder.parent, "--beam=2", *files)[:2] == (0, "")
    assert output.read_bytes() == piped.stdout.encode()


def test_decode_refuses_and_loses_nothing(dempt, model_folder, corpus, tmp_path):
    old = tmp_path / "old"
    old.write_text("earlier work")
    decode = "decode", "--model", model_folder, "--input"
    assert_refused(dempt(*decode, old, "--output", old), "also an input")
    assert_refused(dempt(*decode, old, "--output", tmp_path / "no/file"), "does not exist")
    assert_refused(dempt(*decode, tmp_path / "absent", "--output", old), "absent")
    assert_refused(dempt(*decode, corpus[0], "--output", old, "--beam=0"), "beam")
    assert_refused(dempt(*decode, corpus[0], "--output", old, "--model", tmp_path), "model.json")
    assert old.read_text() == "earlier work"


def test_score(dempt, model_folder, corpus):
    arguments = "score", "--model", model_folder, "--source", corpus[0], "--target", corpus[1]
    brief, full = (json_lines(dempt(*arguments, *extra)[1]) for extra in ([], ["--details"]))
    places = [(d, s) for d, document in enumerate(SOURCES) for s in range(len(document))]
    assert [(line["document"], line["sentence"]) for line in brief] == places
    for short, line in zip(brief, full, strict=True):
        assert short == {key: line[key] for key in ("document", "sentence", "logprob", "tokens")}
        assert line["logprob"] == pytest.approx(sum(line["token_logprobs"]))
        assert line["tokens"] == len(line["label_ids"]) == len(line["target_input_ids"])
        assert line["source_ids"] and bool(line["context_ids"]) == (line["sentence"] > 0)


def test_decode_fast_sets_the_approximations_that_no_flag_does(dempt, model_folder, corpus):
    with mock.patch("dempt_jax.cli.decode.translate_job") as job:
        for extra in [], ["--fast", "--prune=9", "--context-policy=disjoint"]:
            assert dempt("decode", "--model", model_folder, "--input", corpus[0], *extra)[0] == 0
    first, second = (call.args[1] for call in job.call_args_list)
    exact, fast, model = first.search, second.search, second.model
    assert (exact.raw, exact.prune, exact.shortlist) == (True, None, None)  # From the model folder.
    assert vars(fast) == vars(exact) | FAST_SEARCH | {"prune": 9}
    assert model.settings.context.policy == "disjoint"


@pytest.mark.parametrize(
    ("changes", "kept"),
    [
        ({}, set(FAST_TRAINING)),
        ({"context.policy": "shared"}, set(FAST_TRAINING) - {"context.policy"}),
        ({"system": "cmt_pt"}, {"context.policy"}),
        ({"system": "mt_lora"}, set()),
    ],
)
def test_train_fast_sets_the_keys_that_the_system_has(dempt, keys, changes, kept):
    with (
        mock.patch("dempt_jax.training.loop.train", return_value=None) as train,
        mock.patch("dempt_jax.cli.train.keep_step_memory"),
    ):
        result = dempt("train", *flags(keys | changes), "--fast")
    if not kept:
        return assert_refused(result, "no approximation for this mt_lora run")
    values = flatten(asdict(train.call_args.args[0]))
    assert {key for key, value in FAST_TRAINING.items() if values[key] == value} == kept
