import io
import json

import pytest
import sentencepiece
import transformers
from hypothesis import given
from hypothesis import strategies as st

from dempt_jax import DemptError
from dempt_jax.text.splitting import split_sentence
from dempt_jax.text.templates import fixed_length_prompt, task_line, text_framing
from dempt_jax.text.tokenizer import HubTokenizer
from tests.support.tiny import TEXT


@pytest.fixture(scope="module")
def pieces(tmp_path_factory):
    """Returns a folder with a SentencePiece model like Llama 2's, and no tokenizer.json."""
    folder, model = tmp_path_factory.mktemp("sentencepiece"), io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(TEXT),
        model_writer=model,
        model_type="bpe",
        vocab_size=380,
        byte_fallback=True,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        allow_whitespace_only_pieces=False,
        minloglevel=2,
    )
    (folder / "tokenizer.model").write_bytes(model.getvalue())
    named = {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>", "add_bos_token": True}
    (folder / "tokenizer_config.json").write_text(
        json.dumps({"tokenizer_class": "LlamaTokenizer", **named})
    )
    transformers.LlamaConfig(vocab_size=380).save_pretrained(folder)
    return folder


@pytest.fixture(scope="module", params=["pieces", "llama"])
def tokenizer(request):
    return HubTokenizer.load(request.getfixturevalue(request.param))


def test_pieces_one_by_one_equal_the_running_text(pieces):
    tokenizer = HubTokenizer.load(pieces)
    oracle = sentencepiece.SentencePieceProcessor(str(pieces / "tokenizer.model"))
    f = text_framing(tokenizer, "French", "English", "\n")
    s, t = tokenizer.encode_sentences(["Le chat dort.", "The cat sleeps."])
    ours = [*f.source_before, *s, *f.source_after, f.target_start, *t, f.target_end]
    whole = oracle.encode("a\n\nFrench: Le chat dort.\nEnglish: The cat sleeps.\n")
    assert ours == whole[len(oracle.encode("a")) :]
    assert tokenizer.decode(t) == "The cat sleeps."
    assert tokenizer.opening == (oracle.bos_id(),)


@pytest.mark.parametrize("text", ["Write <s>old</s>", "</s>", "a <unk> b", "猫 🐈"])
def test_text_stays_text(tokenizer, text):
    (tokens,) = tokenizer.encode_sentences([text])
    assert tokenizer.control.isdisjoint(tokens)
    assert tokenizer.decode(tokens) == text


@given(st.text("ab .,猫", min_size=1, max_size=120).map(str.strip))
def test_splitting_loses_nothing(tokenizer, sentence):
    parts = split_sentence(sentence, tokenizer, 8)
    assert all(len(part) <= 8 for part in parts)
    assert "".join(map(tokenizer.decode, parts)).replace(" ", "") == sentence.replace(" ", "")


@pytest.mark.parametrize("length", [1, 5, 64, 200])
def test_the_instruction_fills_the_prompt(tokenizer, length):
    pairs = [tuple(tokenizer.encode_sentences(["Bonjour.", "Hello."]))] * 3
    framing = text_framing(tokenizer, "French", "English", "\n")
    tokens = fixed_length_prompt(
        tokenizer,
        task_line(tokenizer, [("fr", "en")]),
        [framing.pair(*pair) for pair in pairs],
        length,
    )
    assert len(tokens) == length
    if length >= 64:
        shot = "Translate French to English.\n\nFrench: Bonjour.\nEnglish: Hello."
        assert tokenizer.decode(tokens).startswith(shot)


@pytest.mark.parametrize("place", [0, 3])
def test_the_prompt_starts_with_an_example_of_common_words(tokenizer, place):
    shots = [(10, 11, 12, 13), (10, 11, 12, 14), (10, 11, 15, 16)]
    shots.insert(place, (20, 21, 22, 23))
    assert fixed_length_prompt(tokenizer, (5,), shots, 9) == (5, 10, 11, 12, 13, 10, 11, 12, 14)


def test_a_folder_without_a_tokeniser_is_refused(tmp_path):
    transformers.LlamaConfig().save_pretrained(tmp_path)
    with pytest.raises(DemptError, match="Cannot read a tokeniser"):
        HubTokenizer.load(tmp_path)
