"""Reads and tokenises a training file once, without ever holding its text in memory."""

import hashlib
import itertools
from collections.abc import Iterator
from typing import Literal

import numpy as np

from dempt_jax.data.cache import Arrays, cached
from dempt_jax.data.token_text import TokenText
from dempt_jax.formats.common.pieces import Piece
from dempt_jax.formats.corpus import selected_documents
from dempt_jax.formats.input_file import InputFile
from dempt_jax.formats.outlines import Outline, Selection
from dempt_jax.reporting import progress_bar
from dempt_jax.text.documents import Document
from dempt_jax.text.tokenizer import Tokenizer

_BATCH = 4096  # Sentences in each call to the tokeniser, which spreads them over all cores.


class StoredText:
    """A file of documents whose outline and tokens are cached on disk.

    `digest` identifies its text, however and wherever that is saved.
    """

    def __init__(self, text: InputFile) -> None:
        self.text = text
        arrays = dict(cached("outline", text.identity(), self._scan))
        self.digest: str = arrays.pop("digest").tobytes().hex()
        self.outline = Outline(**arrays)
        #: Every sentence is selected, until the file is aligned with the other side.
        self.selection = Selection(np.arange(len(self.outline.blank)), self.outline.ends)

    def documents(self) -> list[Document]:
        """Reads the whole text into memory, so the file must be small enough."""
        return selected_documents(self.text, self.outline, self.selection)

    def first(self, count: int) -> list[str]:
        """Returns the first `count` selected sentences, without reading the rest."""
        kept = self.selection.kept[:count]
        sentences = list(itertools.islice(self.text.sentences(), int(kept[-1]) + 1))
        return [sentences[number] for number in kept]

    def sample(self, count: int) -> Iterator[str]:
        """Yields at most `count` non-empty sentences, evenly spaced."""
        stride = -(-int((~self.outline.blank).sum()) // count) or 1
        return itertools.islice(filter(None, self.text.sentences()), 0, None, stride)

    def tokenised(self, tokenizer: Tokenizer) -> TokenText:
        """Returns the tokens of the selected sentences, from the cache if possible."""
        count = len(self.outline.blank)
        key = self.digest, count, tokenizer.digest
        arrays = cached("tokens", key, lambda: _encode(tokenizer, self.text.sentences(), count))
        # Only empty sentences are ever left out, and they have no tokens.
        offsets = np.r_[0, arrays["offsets"][self.selection.kept + 1]]
        return TokenText(arrays["tokens"], offsets, np.r_[0, self.selection.ends])

    def tokenised_contexts(
        self, side: Literal["sources", "translations"], tokenizer: Tokenizer
    ) -> TokenText:
        """Returns one side of each document's own context, from the cache if possible."""

        def make() -> Iterator[Arrays]:
            sizes = np.fromiter((len(own.sources) for own in self.text.contexts()), np.int64)
            yield {"documents": np.r_[0, sizes.cumsum()]}
            sentences = (text for own in self.text.contexts() for text in getattr(own, side))
            yield from _encode(tokenizer, sentences, int(sizes.sum()))

        return TokenText(**cached("contexts", (self.digest, side, tokenizer.digest), make))

    def _scan(self) -> Iterator[Arrays]:
        digest = hashlib.sha256()

        def pieces() -> Iterator[Piece]:
            for piece in self.text.pieces(limited=False):
                digest.update(piece.as_lines(piece.sentences).encode())
                if piece.context.sources:
                    digest.update(repr(tuple(piece.context)).encode())
                yield piece

        outline = Outline.of(pieces())
        yield {**outline._asdict(), "digest": np.frombuffer(digest.digest(), np.uint8)}


def _encode(tokenizer: Tokenizer, sentences: Iterator[str], count: int) -> Iterator[Arrays]:
    dtype, total = np.min_scalar_type(tokenizer.size), 0
    yield {"tokens": np.zeros(0, dtype), "offsets": np.zeros(1, np.int64)}
    with progress_bar("Tokenising", count, transient=True) as bar:
        while batch := list(itertools.islice(sentences, _BATCH)):
            encoded = tokenizer.encode_sentences(batch)
            offsets = total + np.cumsum([*map(len, encoded)])
            yield {"tokens": np.fromiter(itertools.chain(*encoded), dtype), "offsets": offsets}
            total = offsets[-1]
            bar(len(batch))
