"""Marian's tokeniser: a SentencePiece model for each side, and one table of ids."""

import copy
import functools
import hashlib
import json
import re
from collections.abc import Sequence
from pathlib import Path

import sentencepiece

from dempt_jax.errors import DemptError, first_line
from dempt_jax.files import explain_errors
from dempt_jax.text.tokenizer import Tokenizer, Tokens

FILES = "source.spm", "target.spm", "vocab.json"
#: Asks a model with several target languages for one of them.
TAG = re.compile(r">>(.+)<<")


class MarianTokenizer(Tokenizer):
    """Encodes source sentences. `for_targets` encodes their translations."""

    def __init__(self, folder: Path) -> None:
        with explain_errors("read the tokeniser in", folder, f"It needs {', '.join(FILES)}."):
            self._files = {name: (folder / name).read_bytes() for name in FILES}
        self._side = "source.spm"
        try:
            self._ids: dict[str, int] = json.loads(self._files["vocab.json"])
            self._pieces = self._model(self._side)
            # A translation starts from the padding token.
            self.bos, self.eos, self._unknown = (self._ids[t] for t in ("<pad>", "</s>", "<unk>"))
        except (KeyError, RuntimeError, ValueError) as error:
            raise DemptError(
                f"Cannot read the tokeniser in {folder} ({first_line(error)}). Copy it again."
            ) from error
        self._spellings = {token: piece for piece, token in self._ids.items()}
        tags = (token for piece, token in self._ids.items() if TAG.fullmatch(piece))
        self.size = max(self._spellings) + 1
        self.control = frozenset({self.bos, self.eos, self._unknown, *tags})

    @functools.cached_property
    def for_targets(self) -> "MarianTokenizer":
        other = copy.copy(self)
        other._side, other._pieces = "target.spm", self._model("target.spm")
        return other

    @property
    def digest(self) -> str:
        return hashlib.sha256(self._files[self._side] + self._files["vocab.json"]).hexdigest()

    def encode_sentences(self, sentences: Sequence[str]) -> list[Tokens]:
        def token(piece: str) -> int:
            found = self._ids.get(piece, self._unknown)
            return self._unknown if found in self.control else found

        return [tuple(map(token, own)) for own in self._pieces.encode([*sentences], out_type=str)]

    def decode(self, tokens: Sequence[int]) -> str:
        pieces = (self._spellings.get(t, "") for t in tokens if t not in self.control)
        return "".join(pieces).replace("\u2581", " ").strip()

    @property
    def line_breaks(self) -> list[int]:
        return [token for piece, token in self._ids.items() if "\n" in piece]

    def control_spellings(self) -> dict[str, int]:
        return {self._spellings[token]: token for token in self.control}

    def files(self) -> dict[str, bytes]:
        return self._files

    def _model(self, name: str) -> sentencepiece.SentencePieceProcessor:
        return sentencepiece.SentencePieceProcessor(model_proto=self._files[name])
