"""What a request asks of a model that follows instructions, as lines of a prompt."""

import json
from collections.abc import Iterator

from dempt_jax.backends.interface import Request
from dempt_jax.text.formality import formality_wish

#: A longer sentence is not quoted as a precedent. In characters, with its translation.
_LONGEST_PRECEDENT = 700


def wishes(request: Request, context_start: int) -> Iterator[str]:
    """Yields the lines, the most important first.

    The model sees the sentences from the number `context_start` on, so those are not quoted.
    """
    style = request.style
    if style.instructions:
        yield " ".join(style.instructions.split())
    if style.formality:
        yield formality_wish(style.formality, request.languages[1])
    for term in dict.fromkeys(request.terms):
        yield f"Translate {quoted(term.source)} as {quoted(term.translation)}."
    if style.note:
        yield f"The file describes the text to translate as {quoted(style.note)}."
    for number in request.precedents:
        pair = request.document[number], request.translations[number]
        if number < context_start and all(pair) and sum(map(len, pair)) <= _LONGEST_PRECEDENT:
            source, translation = map(quoted, pair)
            yield f"Keep the names and terms of this earlier translation: {source} = {translation}"


def quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
