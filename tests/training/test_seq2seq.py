"""Encoder-decoders through the commands, and what the trainer has for them."""

import json

import numpy as np
import pytest
import safetensors.numpy

from benchmarks.context_task.generator import generate
from benchmarks.context_task.measures import FROM_SCRATCH as TASK
from benchmarks.context_task.measures import nouns, pronouns, trained
from dempt_jax import DemptError, Translator
from dempt_jax.config.schema import TrainConfig
from dempt_jax.models.seq2seq.vocabulary import LearnedTokenizer, learn
from dempt_jax.training.batches import Batches
from dempt_jax.training.optimizer import make_schedule
from dempt_jax.training.validation import Validation
from tests.support.commands import flags, json_lines
from tests.support.marks import slow_but
from tests.support.processes import losses
from tests.support.seq2seq import FROM_SCRATCH, ONE_LAYER, save_mbart
from tests.support.tiny import TEXT


@pytest.fixture(scope="module")
def keys(keys):
    return keys | FROM_SCRATCH | ONE_LAYER | {"train.steps": 4, "train.batch_tokens": 256}


@pytest.fixture(scope="module")
def validated(keys, corpus):
    return keys | {"data.valid.source": corpus[0], "data.valid.target": corpus[1]}


def tensors(path):
    return safetensors.numpy.load_file(path)


@pytest.mark.parametrize("name", slow_but(TASK, "concat"))
def test_the_generated_task(tmp_path, name):
    sets = generate(seed=1, train=1000, held_out=120)
    translator = trained(sets["train"], TASK[name], tmp_path)
    found = pronouns(translator, sets["test"]), nouns(translator, sets["test"])
    assert found[0] == pytest.approx(50, abs=2) if name == "transformer" else found[0] >= 90
    if name != "g_transformer":  # It sees earlier translations, but does not learn this every time.
        assert found[1] >= 90 if name == "concat" else found[1] == pytest.approx(50, abs=2)


def test_two_stages_resume_with_dropout_and_move_loaded_weights_less(
    dempt, keys, tmp_path, monkeypatch
):
    keys = keys | {"system": "g_transformer", "train.steps": 3, "train.batch_tokens": 400}
    arguments, rows_of = ["train", *flags(keys), "--workdir"], Batches.rows_of
    stops = [1, 0, 1]  # One in each stage.
    assert dempt(*arguments, tmp_path / "a")[0] == 0

    def interrupting(self, step):
        if step == 3 and stops and stops.pop():
            raise KeyboardInterrupt
        return rows_of(self, step)

    monkeypatch.setattr(Batches, "rows_of", interrupting)
    assert [dempt(*arguments, tmp_path / "b")[0] for _ in range(3)] == [130, 130, 0]
    for name in ("model/model.safetensors", "sentences/model/model.safetensors"):
        assert (tmp_path / "a" / name).read_bytes() == (tmp_path / "b" / name).read_bytes()

    first, second = (
        tensors(tmp_path / f"a/{x}model/model.safetensors") for x in ("sentences/", "")
    )
    assert second.keys() - first.keys() == {name for name in second if ".global_" in name} != set()
    # Adam moves a weight by about the rate in each step, and new biases start at zero.
    loaded = max(np.abs(second[name] - first[name]).max() for name in first)
    new = max(np.abs(x).max() for name, x in second.items() if "global_gate.bias" in name)
    assert loaded / new == pytest.approx(0.2, rel=0.1)


def test_accumulation_changes_no_dropout_and_the_context_loss_is_logged(dempt, validated, tmp_path):
    keys = validated | {"system": "concat", "transformer.dropout": 0.3, "decode.beam": 1}
    for name, changes in (
        ("a", {}),
        ("b", {"train.accumulation": 2}),
        ("c", {"transformer.dropout": 0}),
    ):
        changes |= {} if name == "a" else {"data.valid.source": None, "data.valid.target": None}
        assert (
            dempt(
                "train",
                *flags(keys | changes | {"train.batch_tokens": 600}),
                "--workdir",
                tmp_path / name,
            )[0]
            == 0
        )
    assert losses(tmp_path / "c") != pytest.approx(losses(tmp_path / "a"), abs=1e-3)
    assert losses(tmp_path / "b") == pytest.approx(losses(tmp_path / "a"), abs=1e-4)
    last = json_lines((tmp_path / "a/metrics.jsonl").read_text())[-1]
    assert 0 < last["valid_context_loss"] != last["valid_loss"]
    names = sorted(path.name for path in (tmp_path / "a/model").iterdir())
    assert names == ["README.md", "model.json", "model.safetensors", "sentencepiece.model"]
    (tmp_path / "a/model/sentencepiece.model").write_bytes(b"half")
    with pytest.raises(DemptError, match=r"Cannot read .*sentencepiece"):
        Translator.load(tmp_path / "a")


def test_early_stopping_and_the_mean_around_the_best(dempt, validated, tmp_path, monkeypatch):
    script, seen = iter([10, 9, 8, 7, 3, 4, None, 5, 6, 2.5, 2.5]), []

    def scripted(_, model, check):
        if (loss := next(script)) is None:
            raise KeyboardInterrupt
        seen.append(np.array(model.adapter["transformer"]["shared"]))
        return {"valid_loss": loss, "valid_bleu": 0.0}, []

    monkeypatch.setattr(Validation, "run", scripted)
    changes = {"train.steps": 99, "train.valid_every": 2, "train.patience": 3, "train.average": 3}
    arguments = (
        "train",
        *flags(validated | changes | {"system": "transformer"}),
        "--workdir",
        tmp_path,
    )
    assert [dempt(*arguments)[0] for _ in range(3)] == [130, 0, 0]
    assert len(losses(tmp_path)) == 14 and (tmp_path / "finished").exists()
    training = json.loads((tmp_path / "model/model.json").read_text())["training"]
    assert (training["step"], training["averaged"], training["valid_loss"]) == (8, [6, 8, 10], 2.5)
    found = tensors(tmp_path / "model/model.safetensors")["transformer.shared"]
    np.testing.assert_allclose(found, np.mean(seen[3:6], 0), 0, 1e-6)  # The first is step 0.
    assert len([*(tmp_path / "candidates").iterdir()]) == 5


def test_two_target_languages_in_bfloat16_and_a_run_that_continues(dempt, keys, corpus, tmp_path):
    back = {
        "source_lang": "en",
        "target_lang": "fr",
        "train.source": corpus[1],
        "train.target": corpus[0],
    }
    both = keys | {f"data.corpora.back.{key}": value for key, value in back.items()}
    first = both | {"system": "transformer", "backbone.dtype": "bfloat16"}
    assert dempt("train", *flags(first), "--workdir", tmp_path / "a")[0] == 0
    data = {key: value for key, value in keys.items() if key.startswith("data.")}
    second = data | {"train.init_from": tmp_path / "a", "train.steps": 0}
    assert dempt("train", *flags(second), "--workdir", tmp_path / "b")[0] == 0

    def score(name, dtype="float32", **options):
        return Translator.load(tmp_path / name, dtype=dtype).score("Bonjour.", "Hello.", **options)[
            0
        ]

    english, french = (score("a", target_lang=code) for code in ("en", "fr"))
    assert score("b") == english and english.source_ids[0] != french.source_ids[0]
    assert (
        english.logprob
        != score("b", "bfloat16").logprob
        == pytest.approx(english.logprob, rel=0.02)
    )


def test_the_inverse_square_root_schedule():
    config = TrainConfig(learning_rate=2.0, warmup_steps=16, decay="inverse_sqrt")
    rates = make_schedule(config, 10)(np.array([4, 16, 64, 256]) - 1)
    np.testing.assert_allclose(rates, [0.5, 2, 1, 0.5])


def test_the_vocabulary_keeps_any_text_as_text():
    tokenizer = LearnedTokenizer(learn(TEXT, 400, ["en"]))
    text = "Write <s>old</s> <sep> <mask> <2en> … 猫 ①"
    (tokens,) = tokenizer.encode_sentences([text])
    assert tokenizer.control.isdisjoint(tokens) and tokenizer.decode(tokens) == text


def test_what_does_not_suit_an_encoder_decoder_is_refused(dempt, keys, llama, tmp_path):
    save_mbart(tmp_path / "mbart", "MBartTokenizer")
    for changes, words in (
        ({"backbone.name": llama}, "an NLLB or a T5, or None"),
        (
            {"backbone.name": tmp_path / "mbart", "system": "mpt"},
            "not supported as a language model",
        ),
        ({"backbone.name": tmp_path / "mbart", "data.source_lang": "br"}, "language br"),
        ({"system": "dempt"}, "needs a language model in backbone.name"),
        ({"backbone.dtype": "int8"}, "backbone.dtype=int8"),
        ({"transformer.vocabulary": 100}, "transformer.vocabulary is 100"),
        ({"transformer.heads": 3}, "multiple of"),
    ):
        arguments = flags(keys | {"system": "transformer"} | changes)
        status, _, message = dempt("train", *arguments, "--workdir", tmp_path / "work")
        assert status == 2 and words in message, message
