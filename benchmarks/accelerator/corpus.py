"""Writes a made-up parallel corpus whose sentences and documents are as long as those of news."""

import random
import string
from pathlib import Path

from dempt_jax.text.documents import Document, format_documents

_SENTENCES_IN_A_DOCUMENT = 40
_MEAN_SOURCE_WORDS, _TARGET_TO_SOURCE = 36, 0.85


def write_corpus(folder: Path, documents: int, vocabulary: int) -> None:
    """Writes `train` and `valid`, as `.fr` and `.en`, with this many documents in each.

    A tokeniser with three times the `vocabulary` learns each word as one token.
    """
    rng = random.Random(0)
    words = ["".join(rng.choices(string.ascii_lowercase, k=4)) for _ in range(vocabulary)]

    def sentence(length: float) -> str:
        return " ".join(rng.choices(words, k=max(round(length), 1))) + "."

    folder.mkdir(parents=True)
    for split in ("train", "valid"):
        lengths = [
            [rng.gammavariate(4, _MEAN_SOURCE_WORDS / 4) for _ in range(_SENTENCES_IN_A_DOCUMENT)]
            for _ in range(documents)
        ]
        for language, ratio in (("fr", 1), ("en", _TARGET_TO_SOURCE)):
            text = [Document([sentence(ratio * n) for n in document]) for document in lengths]
            (folder / f"{split}.{language}").write_text(format_documents(text))
