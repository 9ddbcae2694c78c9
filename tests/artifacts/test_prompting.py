"""An untrained backbone against Hugging Face on the prompt's text."""

import shutil

import numpy as np
import pytest
import torch
import transformers

from dempt_jax import Translator
from tests.support.commands import assert_refused, flags, json_lines, write_documents
from tests.support.marks import slow
from tests.support.tiny import PAIRS, Document

LANGUAGES = "--source-lang=fr", "--target-lang=en"
OPENING = "Translate French to English.\n\nFrench: Bonjour.\nEnglish: Hello."
CONTEXTS = {
    "none": "",
    "source": "\n\nContext: Le chat dort.",
    "target": "\n\nFrench: Le chat dort.\nEnglish: The cat sleeps.",
}


@pytest.mark.parametrize("context", CONTEXTS)
def test_score(dempt, backbones, corpus, tmp_path, context):
    folder, hf = backbones["llama"]
    shot = [write_documents(tmp_path / s, [Document([s])]) for s in ("Bonjour.", "Hello.")]
    model = "--backbone", folder, *LANGUAGES, "--examples", *shot, "--context", context
    files = "--source", corpus[0], "--target", corpus[1]
    status, output, _ = dempt("score", *model, *files, "--details", "--dtype=float32")
    line, tokenizer = json_lines(output)[1], transformers.AutoTokenizer.from_pretrained(folder)
    pair = "\n\nFrench: {}\nEnglish: {}\n".format(*PAIRS[0][1])
    ids = torch.tensor(tokenizer.encode(OPENING + CONTEXTS[context] + pair))
    expected = hf(ids[None, :-1]).logits[0].log_softmax(-1)[range(len(ids) - 1), ids[1:]]
    assert status == 0 and line["tokens"] > 5
    np.testing.assert_allclose(line["token_logprobs"], expected[-line["tokens"] :], 0, 1e-4)


def test_a_paragraph_is_scored_and_continued_as_running_text(backbones):
    folder, hf = backbones["llama"]
    tokenizer, shots = transformers.AutoTokenizer.from_pretrained(folder), [("Bonjour.", "Hello.")]
    translator = Translator.prompted(
        folder, "fr", "en", examples=shots, context="target", template="paragraph"
    )
    sources, targets = zip(*PAIRS[0][:2], strict=True)
    opening = f"{OPENING}\n\nFrench: {' '.join(sources)}\nEnglish:"
    _, second = translator.score([list(sources)], [list(targets)])
    ids = torch.tensor(tokenizer.encode(f"{opening} {' '.join(targets)}\n"))
    expected = hf(ids[None, :-1]).logits[0].log_softmax(-1)[range(len(ids) - 1), ids[1:]]
    np.testing.assert_allclose(second.token_logprobs, expected[-second.tokens :], 0, 1e-4)

    search = {"beam": 1, "length_ratio": 0, "length_margin": 8, "raw": True}
    ((first, following),) = translator.translate([list(sources)], **search)
    ids = torch.tensor([tokenizer.encode(f"{opening} {first}")])
    banned = [0, *range(len(tokenizer), hf.config.vocab_size)]
    output = hf.generate(ids, max_new_tokens=8, do_sample=False, suppress_tokens=banned)
    assert following.split() == tokenizer.decode(output[0, ids.shape[1] :]).split() != []


def test_greedy_decoding(backbones):
    folder, hf = backbones["llama"]
    translator = Translator.prompted(folder, "fr", "en", examples=[("Bonjour.", "Hello.")])
    ours = translator.translate("Elle sort.", beam=1, length_ratio=0, length_margin=8)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    ids = torch.tensor([tokenizer.encode(f"{OPENING}\n\nFrench: Elle sort.\nEnglish:")])
    banned = [0, *range(len(tokenizer), hf.config.vocab_size)]
    output = hf.generate(ids, max_new_tokens=8, do_sample=False, suppress_tokens=banned)
    assert ours == tokenizer.decode(output[0, ids.shape[1] :]).strip() != ""


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "--target-lang"),
        (["--backbone=x"], "--source-lang"),
        (["--model=x", "--shots=1"], "--shots is for an untrained backbone"),
        (["--backbone=x", *LANGUAGES, "--shots=3"], "--shots is 3"),
        (["--backbone=x", *LANGUAGES, "--lambda-source=0"], "--lambda-source needs"),
        (["--backbone=x", *LANGUAGES, "--context=all"], "one of: none, source, target, random"),
    ],
    ids=str,
)
def test_flags_that_do_not_go_together(dempt, corpus, arguments, words):
    status, _, message = dempt("decode", "--input", corpus[0], *arguments)
    assert status == 2 and words in message


def test_a_spare_token_stops_training_but_not_prompting(dempt, llama, keys, tmp_path):
    folder = shutil.copytree(llama, tmp_path / "backbone")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokenizer.add_tokens([f"spare{n}" for n in range(50)])
    tokenizer.save_pretrained(folder)
    prompted = (Translator.prompted(x, "fr", "en") for x in (folder, llama))
    first, second = (translator.score("Bonjour.", "Hello.") for translator in prompted)
    assert first == second
    arguments = *flags(keys | {"backbone.name": folder}), "--workdir", tmp_path / "work"
    assert_refused(dempt("train", *arguments), "but the model only 400")


@pytest.mark.parametrize("system", ["dempt", slow("cmt_pt")])
def test_training_with_shots_starts_as_prompting(dempt, llama, keys, corpus, tmp_path, system):
    own = {key: value for key, value in keys.items() if key != "prompt.length"}
    own |= {"system": system, "prompt.shots": 2, "seed": 3, "train.steps": 0}
    assert dempt("train", *flags(own), "--workdir", tmp_path)[0] == 0

    def scores(*model):
        files = "--source", corpus[0], "--target", corpus[1]
        output = dempt("score", *model, *files, "--context=none")[1]
        return [line["logprob"] for line in json_lines(output)]

    prompted = "--backbone", llama, *LANGUAGES, "--examples", *corpus
    start = scores("--model", tmp_path)
    np.testing.assert_allclose(start, scores(*prompted, "--seed=3"), 0, 1e-3)
    assert not np.allclose(start, scores(*prompted, "--seed=4"), 0, 1e-3)
