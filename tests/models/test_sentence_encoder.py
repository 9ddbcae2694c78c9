import json

import numpy as np
import pytest
import tokenizers
import torch
from transformers import BertConfig, BertModel

from dempt_jax import DemptError
from dempt_jax.models.sentence_encoder import SentenceEncoder
from tests.support.commands import json_lines

WORDS = ["[UNK]", "[CLS]", "[SEP]", *"abcdefghij"]
POSITIONS = 16


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bert")
    torch.manual_seed(0)
    sizes = {"hidden_size": 12, "intermediate_size": 20, "max_position_embeddings": POSITIONS}
    config = BertConfig(vocab_size=len(WORDS), num_hidden_layers=2, num_attention_heads=3, **sizes)
    model = BertModel(config).eval()
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    model.save_pretrained(folder)
    vocabulary = {word: number for number, word in enumerate(WORDS)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "[UNK]"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    tokenizer.post_processor = tokenizers.processors.BertProcessing(("[SEP]", 2), ("[CLS]", 1))
    tokenizer.enable_padding()
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder, model


def test_packed_and_overlong_sentences_equal_hugging_face(bert):
    folder, model = bert
    rng = np.random.default_rng(0)
    sentences = [rng.integers(3, len(WORDS), n).tolist() for n in [*range(17), 40, 1, 1, 2]]

    def expected(ids):
        room = POSITIONS - 2
        parts = [[1, *ids[n : n + room], 2] for n in range(0, max(len(ids), 1), room)]
        states = [model(torch.tensor([part])).last_hidden_state[0] for part in parts]
        return torch.cat(states).mean(0).detach().numpy()

    found = SentenceEncoder(str(folder))([" ".join(WORDS[n] for n in ids) for ids in sentences])
    np.testing.assert_allclose(found, [*map(expected, sentences)], atol=1e-4)


def test_align_takes_an_encoder_from_a_folder(bert, dempt, tmp_path):
    for code in ("fr", "en"):
        (tmp_path / f"a.{code}").write_text("a b c 12.\nd e f g h 345.\n")
    files = f"--source={tmp_path}/a.fr", f"--target={tmp_path}/a.en", f"--output={tmp_path}/out"
    links = tmp_path / "links.jsonl"
    assert dempt("align", *files, "--pair=fr-en", f"--encoder={bert[0]}", "--links", links)[0] == 0
    assert [link["target"] for link in json_lines(links.read_text())] == [[0], [1]]


@pytest.mark.parametrize(
    ("change", "words"),
    [({"model_type": "mpnet"}, "not a BERT"), ({"num_hidden_layers": 3}, "no tensor encoder")],
)
def test_other_models_are_refused(bert, tmp_path, change, words):
    for name in ("model.safetensors", "tokenizer.json"):
        (tmp_path / name).symlink_to(bert[0] / name)
    config = json.loads((bert[0] / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | change))
    with pytest.raises(DemptError, match=words):
        SentenceEncoder(str(tmp_path))
