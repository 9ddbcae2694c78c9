"""Compares the encoder-decoder with Hugging Face's mBART and Marian."""

import functools
from dataclasses import asdict

import jax
import numpy as np
import pytest
import torch
from flax.traverse_util import flatten_dict
from transformers.models.mbart.modeling_mbart import shift_tokens_right

from benchmarks.speed.marian import as_marian
from dempt_jax import Translator
from dempt_jax.data.batch import to_batch
from dempt_jax.data.packing import Shape, pack
from dempt_jax.training.step import loss_and_gradients
from tests.support.commands import flags
from tests.support.seq2seq import FROM_SCRATCH, model_of, save_mbart
from tests.support.tiny import PAIRS, SOURCES, TARGETS, examples_of


def marian_of(model):
    tensors = flatten_dict(jax.device_get(model.adapter), sep=".")
    tensors.pop("transformer.segments", None)
    return as_marian(asdict(model.settings.transformer), tensors, model.tokenizer.eos)


def logits_of(hf, source, inputs):
    return hf(input_ids=torch.tensor([source]), decoder_input_ids=torch.tensor([inputs])).logits[0]


def assert_scored(score, logits):
    expected = logits[-score.tokens :].log_softmax(-1)[range(score.tokens), score.label_ids]
    np.testing.assert_allclose(score.token_logprobs, expected.detach(), 0, 1e-4)


@pytest.mark.parametrize("kind", ["MBartTokenizer", "MBart50Tokenizer"])
def test_mbart_with_its_own_tags(dempt, keys, tmp_path, kind):
    hf, tokenizer = save_mbart(tmp_path / "mbart", kind)
    keys = keys | {"system": "transformer", "backbone.name": tmp_path / "mbart", "train.steps": 0}
    status, _, messages = dempt("train", *flags(keys), "--workdir", tmp_path / "work")
    assert status == 0, messages
    (tmp_path / "mbart").rename(tmp_path / "gone")  # The model folder is all that is needed.
    translator = Translator.load(tmp_path / "work", dtype="float32")
    pairs = [pair for document in PAIRS for pair in document]
    for (source, target), score in zip(pairs, translator.score(SOURCES, TARGETS), strict=True):
        theirs = tokenizer(source, text_target=target)
        inputs = shift_tokens_right(torch.tensor([theirs.labels]), tokenizer.pad_token_id)[
            0
        ].tolist()
        ours = score.source_ids, score.target_input_ids, score.label_ids
        assert [*map(list, ours)] == [theirs.input_ids, inputs, theirs.labels]
        assert_scored(score, logits_of(hf, theirs.input_ids, inputs))

    # This is a greedy search, in which mBART-50 begins with the language's tag.
    written, source = inputs[: 1 + (kind == "MBart50Tokenizer")], theirs.input_ids
    control = [i for i in tokenizer.all_special_ids if i != tokenizer.eos_token_id]
    while len(written) < 7 and (len(written) < 2 or written[-1] != tokenizer.eos_token_id):
        logits = logits_of(hf, source, written)[-1].index_fill(0, torch.tensor(control), -torch.inf)
        written.append(int(logits.argmax()))
    found = translator.translate(pairs[-1][0], beam=1, length_ratio=0, length_margin=6)
    assert found == tokenizer.decode(written, skip_special_tokens=True).strip() != ""


def test_plain_concatenation_is_one_long_sentence(keys):
    """With a discount of 1 and no shift, the scores, the loss and all gradients are Marian's."""
    model = model_of(keys | FROM_SCRATCH | {"system": "concat", "context.tokens": 256})
    hf, examples, eos = marian_of(model), examples_of(model), model.tokenizer.eos
    separator = model.tokenizer.find("<sep>")
    sides = (model.tokenizer.encode_sentences(side[0][1:5]) for side in (SOURCES, TARGETS))
    source, labels = ((*sum(((*s, separator) for s in side), ())[:-1], eos) for side in sides)
    assert (examples[4].source, examples[4].target_inputs) == (source, (eos, *labels[:-1]))
    logits = [logits_of(hf, e.source, e.target_inputs) for e in examples]
    for score, own in zip(Translator(model).score(SOURCES, TARGETS), logits, strict=True):
        assert_scored(score, own)

    labels = torch.tensor([label for e in examples for label in e.labels])
    expected = torch.nn.functional.cross_entropy(torch.cat(logits), labels, label_smoothing=0.1)
    expected.backward()
    shape = Shape(16, 64, 64)
    batches = jax.tree.map(lambda x: x[None], to_batch(pack(examples, shape), shape, 6))
    variables = {"params": model.adapter, "constants": {}}
    ours = jax.jit(functools.partial(loss_and_gradients, model.system, smoothing=0.1))
    found, gradients = ours(model.network, variables, batches)
    assert float(found) == pytest.approx(expected.item(), abs=1e-4)
    tensors = flatten_dict(jax.device_get(gradients), sep=".")
    as_weights = as_marian(asdict(model.settings.transformer), tensors, eos)
    for (name, weight), gradient in zip(
        hf.named_parameters(), as_weights.parameters(), strict=True
    ):
        if "embed_positions" not in name:
            np.testing.assert_allclose(gradient.detach(), weight.grad, 0, 1e-4, err_msg=name)


@pytest.mark.parametrize(
    ("shift", "segments"), [(10, None), ("window", "learned"), ("corpus", "sinusoidal")]
)
def test_shifted_positions_and_segment_embeddings(keys, monkeypatch, shift, segments):
    monkeypatch.setattr("dempt_jax.models.seq2seq.model._MAX_LOGITS", 100_000)  # Forces chunks.
    changes = {"system": "concat", "context.shift": shift, "context.segment_embedding": segments}
    model = model_of(keys | FROM_SCRATCH | changes | {"context.sentences": 2})
    hf, separator = marian_of(model), model.tokenizer.find("<sep>")
    waves = hf.model.encoder.embed_positions.weight
    table = waves[1:] if segments == "sinusoidal" else 0 * waves
    if segments == "learned":
        table = torch.tensor(np.array(model.adapter["transformer"]["segments"]))
    lengths = [len(s) for d in SOURCES for s in model.tokenizer.encode_sentences(d)]

    def embed(ids, gap, count):
        """Embeds tokens at shifted positions, less the plain ones that Marian adds itself."""
        ids = torch.tensor(ids)
        before = (ids == separator).cumsum(0) - (ids == separator).long()
        plain = torch.arange(len(ids))
        moved = waves[plain + gap * before] - waves[plain]
        return (4 * hf.model.shared(ids) + moved + table[count - before])[None]

    for s in Translator(model).score(SOURCES, TARGETS):
        count = s.source_ids.count(separator)
        gaps = {"window": -(-len(s.source_ids) // (count + 1)), "corpus": -(-sum(lengths) // 10)}
        source, target = (
            embed(x, gaps.get(shift, shift), count) for x in (s.source_ids, s.target_input_ids)
        )
        assert count == min(s.sentence, 2)
        # Marian's decoder also scales the embeddings that it is given.
        assert_scored(s, hf(inputs_embeds=source, decoder_inputs_embeds=target / 4).logits[0])
