import json
import struct
from unittest import mock

import numpy as np
import pytest
from tensorboardX.proto.event_pb2 import Event

from dempt_jax import Translator
from dempt_jax.training.setup import Run
from dempt_jax.training.validation import Validation
from tests.support.commands import assert_refused, flags, json_lines
from tests.support.marks import slow
from tests.support.tiny import SOURCES, TARGETS


@pytest.fixture
def validated(keys, corpus):
    return keys | {"data.valid.source": corpus[0], "data.valid.target": corpus[1]}


def read_events(path):
    """TFRecord framing: a length and its checksum, then the event and its checksum."""
    content = path.read_bytes()
    while content:
        (length,) = struct.unpack("<Q", content[:8])
        yield Event.FromString(content[12 : 12 + length])
        content = content[16 + length :]


@pytest.mark.parametrize(("family", "init"), [("llama", "text"), slow("bloom", "random")])
def test_a_tiny_model_learns_its_corpus(
    dempt, validated, backbones, corpus, tmp_path, family, init
):
    changes = {
        "backbone.name": backbones[family][0],
        "prompt.init": init,
        "heads.width": 256,
        "heads.mixture": "logits",
        "train.steps": 250,
        "train.batch_tokens": 1000,
        "train.learning_rate": 0.01,
        "train.prompt_rate_factor": 1,
        "train.log_every": 50,
        "train.checkpoint_every": 1000,
    }
    status, output, _ = dempt("train", *flags(validated | changes), "--workdir", tmp_path)
    assert status == 0 and "translation  The cat sleeps." in output
    files = "--source", corpus[0], "--target", corpus[1]
    assert dempt("analyze", "--model", tmp_path, *files, "--analyses=gain")[1] in output
    status, output, _ = dempt("decode", "--model", tmp_path, "--input", corpus[0])
    assert (status, output) == (0, corpus[1].read_text(encoding="utf-8"))

    lines = json_lines((tmp_path / "metrics.jsonl").read_text())
    assert [line["step"] for line in lines] == [50, 100, 150, 200, 250]
    scores = Translator.load(tmp_path, dtype="float32").score(SOURCES, TARGETS)
    loss = -sum(s.logprob for s in scores) / sum(s.tokens for s in scores)
    assert lines[-1]["valid_loss"] == pytest.approx(loss, abs=1e-5)
    assert lines[-1]["valid_bleu"] == pytest.approx(100)
    (path,) = (tmp_path / "tensorboard").iterdir()
    curve = [v.simple_value for e in read_events(path) for v in e.summary.value if v.tag == "loss"]
    np.testing.assert_allclose(curve, [line["loss"] for line in lines])


@pytest.mark.parametrize(
    ("measure", "start", "best"), [("bleu", 4.0, 2), ("loss", 4.0, 4), ("loss", 0.5, 0)]
)
def test_the_best_model_is_kept_across_a_stop(
    dempt, validated, tmp_path, monkeypatch, measure, start, best
):
    results = iter([(start, 1.0), (3.0, 20.0), (1.0, 10.0), None, (2.0, 15.0)])

    def scripted(*_):
        if (result := next(results)) is None:
            raise KeyboardInterrupt
        return dict(zip(("valid_loss", "valid_bleu"), result, strict=True)), []

    monkeypatch.setattr(Validation, "run", scripted)
    changes = {"train.steps": 6, "train.valid_every": 2, "train.keep_best": measure}
    arguments = "train", *flags(validated | changes), "--workdir", tmp_path
    assert [dempt(*arguments)[0] for _ in range(2)] == [130, 0]
    assert json.loads((tmp_path / "model/model.json").read_text())["training"]["step"] == best


def test_a_run_that_kept_only_its_start_may_begin_anew(dempt, validated, tmp_path, monkeypatch):
    validated = validated | {"train.valid_bleu": False, "train.keep_best": "loss"}
    arguments = "train", *flags(validated), "--workdir", tmp_path
    with monkeypatch.context() as patch:
        patch.setattr(Run, "batch", mock.Mock(side_effect=KeyboardInterrupt))
        assert dempt(*arguments)[0] == 130 and (tmp_path / "model/model.json").exists()
    assert dempt(*arguments, "--config.train.steps=0")[0] == 0
    assert_refused(dempt(*arguments), "another config")
