"""A SentencePiece vocabulary, learned from the training text."""

import hashlib
import io
import re
from collections.abc import Iterable, Sequence

import sentencepiece

from dempt_jax.errors import DemptError, first_line
from dempt_jax.text.tokenizer import Tokenizer, Tokens

FILE = "sentencepiece.model"
SEPARATOR, MASK = "<sep>", "<mask>"


def language_tag(code: str) -> str:
    """Spells the control token that asks for a target language, such as `<2en>`."""
    return f"<2{'_'.join(code.split())}>"


class LearnedTokenizer(Tokenizer):
    """A tokeniser for the SentencePiece model that `learn` returns."""

    def __init__(self, model: bytes) -> None:
        self._model = model
        self._pieces = pieces = sentencepiece.SentencePieceProcessor(model_proto=model)
        self.size, self.bos, self.eos = len(pieces), pieces.bos_id(), pieces.eos_id()
        ids = range(self.size)
        self.control = frozenset(i for i in ids if pieces.is_control(i) or pieces.is_unknown(i))

    @property
    def digest(self) -> str:
        return hashlib.sha256(self._model).hexdigest()

    def encode_sentences(self, sentences: Sequence[str]) -> list[Tokens]:
        return [*map(tuple, self._pieces.encode(list(sentences)))]

    def decode(self, tokens: Sequence[int]) -> str:
        return self._pieces.decode([t for t in tokens if t not in self.control]).strip()

    @property
    def line_breaks(self) -> list[int]:
        return [self._pieces.piece_to_id("<0x0A>")]

    def control_spellings(self) -> dict[str, int]:
        return {self._pieces.id_to_piece(t): t for t in self.control if self._pieces.is_control(t)}

    def files(self) -> dict[str, bytes]:
        return {FILE: self._model}


def learn(sentences: Iterable[str], size: int, target_langs: Sequence[str]) -> bytes:
    """Learns a BPE model of at most `size` pieces.

    Rare characters are spelt in bytes, so no text is unknown.
    """
    model = io.BytesIO()
    try:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(sentences),
            model_writer=model,
            model_type="bpe",
            vocab_size=size,
            hard_vocab_limit=False,
            byte_fallback=True,
            normalization_rule_name="identity",
            control_symbols=[SEPARATOR, MASK, *map(language_tag, target_langs)],
            minloglevel=2,
        )
    except (RuntimeError, ValueError) as error:
        if needed := re.search(r"required_chars\. \d+ vs (\d+)", str(error)):
            raise DemptError(
                f"transformer.vocabulary is {size}, but the text's characters and bytes alone take "
                f"{needed[1]} pieces. Raise it well above that."
            ) from error
        raise DemptError(f"Cannot learn a vocabulary ({first_line(error)}).") from error
    return model.getvalue()
