"""Checks that context reaches the translation, with a generated task and a tiny backbone."""

import random

import pytest
import tokenizers
import torch
import transformers

from benchmarks.context_task.generator import generate
from benchmarks.context_task.measures import ROWS, nouns, pronouns, trained
from tests.support.marks import slow_but

SETS = generate(seed=1, train=1000, held_out=200)
KEYS = {
    "prompt.length": 8,
    "context.policy": "shared",
    "train.steps": 100,
    "train.batch_tokens": 512,
    "train.checkpoint_every": 1000,
    "train.log_every": 25,
    "decode.beam": 1,
}


def pretraining_text(story, rng):
    """Returns C, S and T for one sentence of a story, with source or bilingual context."""
    *earlier, (source, target) = [*zip(story.source, story.target(), strict=True)][
        : rng.randint(1, 4)
    ]
    context = "".join(f"\n\nFrench: {s}\nEnglish: {t}" for s, t in earlier)
    if earlier and rng.random() < 0.5:
        context = f"\n\nContext: {' '.join(s for s, _ in earlier)}"
    return (
        f"Translate French to English.{context}",
        f"\n\nFrench: {source}\nEnglish",
        f": {target}\n",
    )


def pretrain(folder):
    """Trains a tiny backbone on the task, as prompts cannot teach two random layers to translate.

    In half of its texts T cannot see C. The test is then whether context reaches T through each
    system's training and decoding. In `benchmarks.context_task`, only the adapter learns the task.
    """
    rng = random.Random(0)
    texts = [pretraining_text(story, rng) for story in SETS["train"]]
    backend = tokenizers.ByteLevelBPETokenizer()
    pieces = [piece for text in texts for piece in text]
    backend.train_from_iterator(pieces, 600, special_tokens=["<s>", "</s>"], show_progress=False)
    rows = [
        [(i, part) for part, x in enumerate(t, 1) for i in backend.encode(x).ids] for t in texts
    ]
    padded = torch.nn.utils.rnn.pad_sequence([*map(torch.tensor, rows)], batch_first=True)

    torch.manual_seed(0)
    torch.set_num_threads(1)  # Its threads would spin while other tests have the cores.
    sizes = {"hidden_size": 48, "intermediate_size": 64, "num_attention_heads": 4}
    config = transformers.LlamaConfig(
        vocab_size=backend.get_vocab_size(), num_hidden_layers=2, initializer_range=0.1, **sizes
    )
    model = transformers.LlamaForCausalLM(config)
    optimizer = torch.optim.Adam(model.parameters(), 5e-3)
    for _ in range(500):
        ids, parts = padded[torch.randint(len(padded), (16,))].unbind(2)
        hidden = (parts[:, :, None] == 3) & (parts[:, None] == 1) & (torch.rand(16, 1, 1) < 0.5)
        mask = (~hidden).tril()[:, None]
        model(ids, mask, labels=ids.masked_fill(parts != 3, -100)).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    model.save_pretrained(folder)
    backend = tokenizers.Tokenizer.from_str(backend.to_str())
    tokens = {"bos_token": "<s>", "eos_token": "</s>"}
    transformers.PreTrainedTokenizerFast(tokenizer_object=backend, **tokens).save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def backbone(tmp_path_factory):
    return pretrain(tmp_path_factory.mktemp("task"))


def test_held_out_documents_are_unseen_balanced_and_one_to_three_back():
    train, valid, test = ({story.source for story in SETS[name]} for name in SETS)
    assert not (train & test or train & valid or valid & test)
    assert {len(source) for source in test} == {2, 3, 4}
    assert 2 * sum(story.pronoun == "Her" for story in SETS["test"]) == len(SETS["test"])
    assert generate(1, 1000, 200) == SETS != generate(2, 1000, 200)


@pytest.mark.parametrize("name", slow_but(ROWS, "dempt", "mt_pt"))
def test_each_system_gets_the_words_that_it_can_see(backbone, tmp_path, name):
    translator = trained(SETS["train"], KEYS | ROWS[name] | {"backbone.name": backbone}, tmp_path)
    test = SETS["test"]
    found = pronouns(translator, test), nouns(translator, test)
    print(name, found)
    assert found[0] == pytest.approx(50, abs=2) if name.startswith("mt_") else found[0] >= 90
    assert found[1] >= 90 if "target" in name else found[1] == pytest.approx(50, abs=2)
    if name == "dempt":
        assert pronouns(translator, test, context="random") == pytest.approx(50, abs=12)
