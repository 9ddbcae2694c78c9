"""Several corpora in one run, and continuing from a model."""

import collections
import json

import jax
import numpy as np
import pytest

from dempt_jax import DemptError, Translator
from dempt_jax.artifacts.folder import save_model
from dempt_jax.config.schema import ContextConfig
from dempt_jax.data.batch import placements
from dempt_jax.data.builder import ExampleBuilder
from dempt_jax.data.shapes import RowCosts
from dempt_jax.data.token_text import TokenText
from dempt_jax.systems.rules import resolve_system
from dempt_jax.text.framing import Framing
from dempt_jax.training.batches import Batches
from dempt_jax.training.config import load_config
from dempt_jax.training.setup import set_up
from tests.support.commands import flags, json_lines
from tests.support.tiny import SOURCES, TARGETS, adapted


@pytest.mark.parametrize("temperature", [1, 2, 100])
def test_a_corpus_supplies_pairs_by_its_size_and_the_temperature(temperature):
    sizes, corpora = np.array([1600, 100]), []
    for number, (size, length) in enumerate(zip(sizes, (3, 9), strict=True)):
        text = TokenText.of([[(number,) * length] * size])
        reading = ExampleBuilder(ContextConfig(0), Framing(1, 2))
        corpora.append(reading.examples(text, text, np.arange(size)))
    config = load_config("base", {"data.temperature": temperature, "train.batch_tokens": 128})
    batches = Batches(corpora, config, RowCosts(1e-3, 0.7))
    rows = [row for step in range(batches.steps) for row in batches.rows_of(step + 1)]
    seen = collections.Counter(
        (e.source[0], e.sentence) for row in rows for e, *_ in placements(row)
    )
    counts = [[seen[number, n] for n in range(size)] for number, size in enumerate(sizes)]
    expected = sizes ** (1 / temperature)
    assert sum(counts[0]) / sum(counts[1]) == pytest.approx(expected[0] / expected[1], rel=0.05)
    assert all(min(own) > 0 and np.ptp(own) <= 1 for own in counts)


def test_two_language_pairs(dempt, keys, corpus, tmp_path):
    back = {"source_lang": "en", "target_lang": "fr", "sentences": 4}
    for side, own, other in (("source", *corpus), ("target", *corpus[::-1])):
        back |= {f"train.{side}": other, f"valid.{side}": other}
        keys = keys | {f"data.valid.{side}": own}
    keys |= {"system": "mt_lora", "prompt.init": "random", "train.steps": 2, "decode.beam": 1}
    both = keys | {f"data.corpora.back.{key}": value for key, value in back.items()}
    status, _, messages = dempt("train", *flags(both), "--workdir", tmp_path)
    assert status == 0 and "14 examples" in messages
    last = json_lines((tmp_path / "metrics.jsonl").read_text())[-1]
    assert last["valid_loss"] == pytest.approx(
        (last["valid_loss/main"] + last["valid_loss/back"]) / 2
    )

    translator = Translator.load(tmp_path, dtype="float32")
    scores = translator.score(TARGETS, SOURCES, target_lang="fr-CA")
    loss = -sum(s.logprob for s in scores) / sum(s.tokens for s in scores)
    kept = json.loads((tmp_path / "model/model.json").read_text())["training"]
    assert loss == pytest.approx(kept["valid_loss/back"], abs=1e-4)
    assert translator._model.tokenizer.decode(scores[0].source_ids) == "The cat sleeps.\nFrench:"
    with pytest.raises(DemptError, match=r"fr to en, en to fr. Choose with --source-lang"):
        translator.translate("Bonjour.")
    status, _, message = dempt("train", *flags(keys), "--workdir", tmp_path)
    assert status == 2 and "data.corpora.back.source_lang was en" in message


@pytest.mark.parametrize(
    "earlier",
    [
        {"prompt.init": "random", "heads.width": 7, "heads.lambda_context": 0.5},
        {"system": "cmt_pt", "context.target": True},
        {"system": "mt_lora", "lora.rank": 3, "lora.scale": 4},
        {"system": "msp"},
    ],
    ids=str,
)
def test_a_run_continues_from_exactly_the_earlier_model(llama, corpus, tmp_path, earlier):
    model, _ = adapted(llama, earlier)
    save_model(model, tmp_path / "earlier", {})
    keys = {"data.train.source": corpus[0], "data.train.target": corpus[1]}
    keys |= {"train.init_from": tmp_path / "earlier", "backbone.dtype": "float32"}
    run, state = set_up(resolve_system(load_config("base", keys)), tmp_path)
    first = run.model(state)
    assert (first.example_builder, first.settings.system) == (
        model.example_builder,
        model.settings.system,
    )
    assert first.settings.heads.lambda_context == model.settings.heads.lambda_context
    jax.tree.map(
        lambda a, b: np.testing.assert_allclose(a, b, 1e-5, 1e-6), first.adapter, model.adapter
    )


def test_continuing_with_other_shapes_or_weights_is_refused(
    dempt, keys, model_folder, backbones, tmp_path
):
    keys = keys | {"train.init_from": model_folder}
    for changes, words in (
        (
            {"system": "mpt", "prompt.length": 6},
            "system=dempt (not mpt) and prompt.length=5 (not 6)",
        ),
        ({"backbone.name": backbones["qwen3"][0]}, "other weights"),
        ({"train.init_from": tmp_path}, "holds no model.json"),
    ):
        status, _, message = dempt("train", *flags(keys | changes), "--workdir", tmp_path)
        assert status == 2 and words in message
