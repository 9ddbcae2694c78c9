"""Cuts a sentence that is too long to translate whole."""

import re

from dempt_jax.text.tokenizer import Tokenizer, Tokens


def split_sentence(sentence: str, tokenizer: Tokenizer, limit: int) -> list[Tokens]:
    """Tokenises a sentence, halving it until each part has at most `limit` tokens.

    A cut near the middle prefers a sentence end, then a clause end, then a space. A single
    character is never cut.
    """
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
