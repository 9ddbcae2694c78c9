"""The tokeniser interface, and a wrapper that lets Hugging Face tokenisers encode fragments."""

import abc
import copy
import functools
import hashlib
import itertools
import json
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import tokenizers

from dempt_jax.errors import DemptError, first_line

Tokens = tuple[int, ...]

#: An added token like this, such as Qwen3's `<think>`, is a control token even if not `special`.
_MARKUP = re.compile(r"<.+>|\[.+\]")


class Tokenizer(abc.ABC):
    """Converts between sentences and tokens. No input text ever yields a control token."""

    size: int
    bos: int
    eos: int
    control: frozenset[int]

    @property
    def ends(self) -> frozenset[int]:
        """Every token with which the pretrained model ends a text."""
        return frozenset({self.eos})

    @property
    def for_targets(self) -> "Tokenizer":
        """The tokeniser of the target language, whose tokens have the same ids."""
        return self

    @property
    def bare(self) -> "Tokenizer":
        """The same tokeniser, but with no space before a sentence."""
        return self

    @property
    @abc.abstractmethod
    def digest(self) -> str:
        """A hash that differs between tokenisers that may encode a text differently."""

    @abc.abstractmethod
    def encode_sentences(self, sentences: Sequence[str]) -> list[Tokens]:
        """Encodes each sentence as if it followed a word and a space. Empty ones get no tokens."""

    @abc.abstractmethod
    def decode(self, tokens: Sequence[int]) -> str:
        """Returns the text, without control tokens or surrounding space."""

    @property
    @abc.abstractmethod
    def line_breaks(self) -> list[int]:
        """Every token whose text holds a line break."""

    @abc.abstractmethod
    def control_spellings(self) -> dict[str, int]:
        """Returns the control tokens by their spellings."""

    def find(self, spelling: str) -> int | None:
        """Returns the id of the control token with this spelling, if there is one."""
        return self.control_spellings().get(spelling)

    @abc.abstractmethod
    def files(self) -> dict[str, bytes]:
        """Returns the names and contents of the files that store the tokeniser."""


class HubTokenizer(Tokenizer):
    """A pretrained model's tokeniser. It encodes fragments as they would be inside running text."""

    def __init__(
        self,
        backend: tokenizers.Tokenizer,
        bos: int | None,
        eos: int,
        starts_with_bos: bool,
        other_ends: Collection[int] = (),
    ) -> None:
        backend.no_truncation()
        backend.no_padding()
        backend.encode_special_tokens = True
        self._backend = backend
        self.size = backend.get_vocab_size()
        self.eos = eos
        self.bos = eos if bos is None else bos
        #: The tokens that the backbone expects at the start of a text.
        self.opening: Tokens = (self.bos,) if starts_with_bos else ()
        self._ends, self._space = frozenset({eos, *other_ends}), " "
        added = backend.get_added_tokens_decoder().items()
        markup = (i for i, token in added if token.special or _MARKUP.fullmatch(token.content))
        self.control = frozenset({self.bos, *self._ends, *markup})
        self._anchors = {anchor: self._encode([anchor])[0] for anchor in "a\n"}

    @classmethod
    def load(cls, folder: Path) -> "HubTokenizer":
        """Reads the tokeniser, and finds its start and end tokens, in a Hugging Face folder."""
        backend = _read_backend(folder)
        config, model, generation = (
            _read_settings(folder / f"{name}config.json")
            for name in ("tokenizer_", "", "generation_")
        )

        def find(role: str) -> int | None:
            token = config.get(f"{role}_token")
            token = token.get("content") if isinstance(token, dict) else token
            token_id = backend.token_to_id(token) if token else None
            token_id = model.get(f"{role}_token_id") if token_id is None else token_id
            return token_id[0] if isinstance(token_id, list) else token_id

        bos, eos = find("bos"), find("eos")
        if eos is None:
            raise DemptError(f"The tokeniser in {folder} has no end token. Set its eos_token.")
        adds_bos = config.get("add_bos_token") or backend.encode("a").ids[:1] == [bos]
        ends = generation.get("eos_token_id")
        listed = [ends] if isinstance(ends, int) else ends or []
        added = backend.get_added_tokens_decoder()
        return cls(backend, bos, eos, bool(adds_bos), [token for token in listed if token in added])

    def with_control(self, spellings: re.Pattern[str], bos: int) -> "HubTokenizer":
        """Returns it with another start token, and with the tokens so spelt as control tokens."""
        backend = copy.deepcopy(self._backend)
        backend.add_special_tokens(sorted(filter(spellings.fullmatch, backend.get_vocab())))
        return HubTokenizer(backend, bos, self.eos, False, self._ends)

    @property
    def space(self) -> Tokens:
        """SentencePiece's token for a space that no letter follows."""
        return tuple(token.id for token in self._backend.model.tokenize("▁"))

    @property
    def ends(self) -> frozenset[int]:
        return self._ends

    @functools.cached_property
    def bare(self) -> "HubTokenizer":
        other = copy.copy(self)
        other._space = ""
        return other

    @property
    def digest(self) -> str:
        description = f"{self._backend.to_str()}{sorted(self.control)}{'bare' * (not self._space)}"
        return hashlib.sha256(description.encode()).hexdigest()

    def encode_sentences(self, sentences: Sequence[str]) -> list[Tokens]:
        return self.encode_inline([sentence and self._space + sentence for sentence in sentences])

    def encode_inline(self, fragments: Sequence[str]) -> list[Tokens]:
        """Encodes fragments of a text so that their tokens can be concatenated."""
        # SentencePiece puts a space before whatever it is given. So each fragment goes after an
        # anchor that it cannot merge with, and the anchor's tokens are cut off again.
        anchors = ["a" if fragment[:1].isspace() else "\n" for fragment in fragments]
        encoded = self._encode(
            [a + fragment for a, fragment in zip(anchors, fragments, strict=True)]
        )
        results = []
        for anchor, fragment, tokens in zip(anchors, fragments, encoded, strict=True):
            head = self._anchors[anchor]
            apart = tokens[: len(head)] == head
            results.append(tokens[len(head) :] if apart else self._encode([fragment])[0])
        return results

    def decode(self, tokens: Sequence[int]) -> str:
        return self._backend.decode([t for t in tokens if t not in self.control]).strip()

    def split_markup(self, markup: str) -> list[str | int]:
        """Splits the backbone's own template text into control tokens and the text between."""
        ids = self.control_spellings()
        spellings = sorted(ids, key=len, reverse=True)
        parts = re.split(f"({'|'.join(map(re.escape, spellings))})", markup)
        return [ids[part] if n % 2 else part for n, part in enumerate(parts)]

    def encode_mixed(self, parts: Sequence[str | int], word_follows: bool = False) -> Tokens:
        """Encodes text with tokens among it. With `word_follows`, as if a letter came next."""
        tokens: list[int] = []
        runs = [[*run] for _, run in itertools.groupby(parts, type)]
        for run in runs:
            if isinstance(run[0], int):
                tokens += map(int, run)
                continue
            text = "".join(map(str, run))
            alone, followed, letter = self.encode_inline([text, f"{text}a", "a"])
            apart = word_follows and run is runs[-1] and followed[-len(letter) :] == letter
            tokens += followed[: -len(letter)] if apart else alone
        return tuple(tokens)

    def decode_verbatim(self, tokens: Sequence[int]) -> str:
        """Decodes tokens verbatim, keeping control tokens and surrounding space."""
        return self._backend.decode(list(tokens), skip_special_tokens=False)

    @functools.cached_property
    def line_breaks(self) -> list[int]:
        texts = self._backend.decode_batch([[i] for i in range(self.size)])
        return [i for i, text in enumerate(texts) if "\n" in text]

    def control_spellings(self) -> dict[str, int]:
        return {text: t for t in self.control if (text := self._backend.id_to_token(t))}

    def files(self) -> dict[str, bytes]:
        spelling = self._backend.id_to_token
        config = {"bos_token": spelling(self.bos), "eos_token": spelling(self.eos)}
        return {
            "tokenizer.json": self._backend.to_str().encode(),
            "tokenizer_config.json": json.dumps(config).encode(),
        }

    def _encode(self, texts: list[str]) -> list[Tokens]:
        encodings = self._backend.encode_batch_fast(texts, add_special_tokens=False)
        return [self._spell_out(e.ids, text) for e, text in zip(encodings, texts, strict=True)]

    def _spell_out(self, ids: list[int], text: str) -> Tokens:
        """Replaces control tokens that were matched in the text by their characters' tokens.

        Some vocabularies hold `</s>` as an ordinary token too, so text can yield it.
        """
        if self.control.isdisjoint(ids):
            return tuple(ids)
        encoding, tokens = self._backend.encode(text, add_special_tokens=False), []
        for token, (start, end) in zip(encoding.ids, encoding.offsets, strict=True):
            spelling = self._backend.id_to_token(token) or ""
            if token in self.control and spelling in text[start:end]:
                tokens += [t.id for c in spelling for t in self._backend.model.tokenize(c)]
            else:
                tokens.append(token)
        return tuple(tokens)


def _read_settings(path: Path) -> dict[str, Any]:
    return json.loads(path.read_bytes()) if path.is_file() else {}


def _read_backend(folder: Path) -> tokenizers.Tokenizer:
    try:
        if (folder / "tokenizer.json").is_file():
            return tokenizers.Tokenizer.from_buffer((folder / "tokenizer.json").read_bytes())
        # Only older layouts need converting, and the import takes seconds.
        from transformers import AutoTokenizer

        backend = AutoTokenizer.from_pretrained(folder).backend_tokenizer
        if backend.get_vocab_size(with_added_tokens=False) < 8:
            raise FileNotFoundError("it has no vocabulary")
        return backend
    except Exception as error:  # `tokenizers` raises plain `Exception`.
        raise DemptError(
            f"Cannot read a tokeniser from {folder} ({first_line(error)}). "
            "It needs tokenizer.json or tokenizer.model."
        ) from error
