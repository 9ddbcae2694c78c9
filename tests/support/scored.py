"""Stand-ins for translations of some quality."""

import random

from dempt_jax import Document


def flat(documents):
    return [s for document in documents for s in document]


def damaged(documents, seed):
    """Each sentence loses a stretch of its text."""
    rng = random.Random(seed)

    def cut(sentence):
        start = rng.randrange(len(sentence) + 1)
        return (sentence[:start] + sentence[start + len(sentence) // 4 :]).strip()

    return [Document([*map(cut, document)]) for document in documents]
