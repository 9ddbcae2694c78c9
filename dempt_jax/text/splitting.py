"""Cuts a sentence that is too long to translate whole."""

import re

from dempt_jax.text.tokenizer import Tokenizer, Tokens


def split_sentence(sentence: str, tokenizer: Tokenizer, limit: int) -> list[Tokens]:
    """The sentence in parts of at most `limit` tokens, cut at the best breaks it has."""
    (tokens,) = tokenizer.encode_sentences([sentence])
    if len(tokens) <= limit or len(sentence) < 2:
        return [tokens]
    middle = cut = len(sentence) // 2
    for pattern in (r"[.!?…]\s|[。！？]", r"[,;:]\s|[，；、]", r"\s"):
        breaks = [m.end() for m in re.finditer(pattern, sentence)]
        if central := [b for b in breaks if abs(b - middle) < 0.8 * middle]:
            cut = min(central, key=lambda b: abs(b - middle))
            break
    halves = (sentence[:cut].strip(), sentence[cut:].strip())
    return [part for half in halves for part in split_sentence(half, tokenizer, limit)]
