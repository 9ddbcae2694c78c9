"""The translated examples, or shots, of a few-shot prompt."""

import random
from collections.abc import Iterable, Sequence

from dempt_jax.errors import DemptError
from dempt_jax.text.documents import clean
from dempt_jax.text.framing import Framing
from dempt_jax.text.tokenizer import Tokenizer, Tokens

TextPair = tuple[str, str]

_SHOTS = 2
_LONGEST_SHOT = 1000  # Characters on a side.


def draw_shots(
    examples: Iterable[TextPair],
    count: int | None,
    seed: int,
    names: tuple[str, str] = ("--shots", "--examples"),
) -> list[TextPair]:
    """Draws `count` pairs for a few-shot prompt, preferring those of 10 to 30 words.

    An error calls the count and the examples by their `names`.
    """
    pairs = [(clean(source), clean(target)) for source, target in examples]
    usable = [pair for pair in pairs if all(0 < len(side) <= _LONGEST_SHOT for side in pair)]
    count = min(_SHOTS, len(usable)) if count is None else count
    if not 0 <= count <= len(usable):
        raise DemptError(
            f"{names[0]} is {count}; it must be from 0 to the number of usable pairs in "
            f"{names[1]}, {len(usable)}."
        )
    ordinary = [pair for pair in usable if all(10 <= len(side.split()) <= 30 for side in pair)]
    return random.Random(seed).sample(ordinary if len(ordinary) >= count else usable, count)


def encode_shots(
    shots: Sequence[TextPair], tokenizer: Tokenizer, framing: Framing
) -> list[tuple[Tokens, Tokens]]:
    """Tokenises both sides of each shot, ready for `Framing.pair`."""
    sources, targets = framing.tokenizers(tokenizer)
    return [(sources.encode_sentences([s])[0], targets.encode_sentences([t])[0]) for s, t in shots]
