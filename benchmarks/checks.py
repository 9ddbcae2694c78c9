"""Measures how often the checks flag human translations, and how often they catch damage to them.

DEMPT_DATA=/path/to/data python -m benchmarks.checks
"""

import os
import random
import re
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from dempt_jax.text.documents import BOUNDARY, clean
from dempt_jax.text.languages import is_spaced
from dempt_jax.text.plain_table import plain_table
from dempt_jax.translation.checks import Checks

Pairs = list[tuple[str, str]]
#: Returns a damaged translation, given its words or characters, or `None` if it cannot.
Damage = Callable[[list[str], random.Random], list[str] | None]

#: The checks' limits are tuned on NTREX's lines before this one, and on News-Commentary's `train`.
_NTREX_HELD_OUT = 998
_NTREX = {"fr": "ref.fra", "de": "ref.deu", "zh": "ref.zho-CN"}
_SHORTEST = 6


def change_a_number(units: list[str], rng: random.Random) -> list[str] | None:
    if not (places := [i for i, unit in enumerate(units) if re.search("[0-9]", unit)]):
        return None
    place = rng.choice(places)
    at = rng.choice([digit.start() for digit in re.finditer("[0-9]", units[place])])
    unit = units[place]
    digit = rng.choice([other for other in "123456789" if other != unit[at]])
    return [*units[:place], unit[:at] + digit + unit[at + 1 :], *units[place + 1 :]]


def cut_in_half(units: list[str], _: random.Random) -> list[str] | None:
    return units[: len(units) // 2] if len(units) >= _SHORTEST else None


def repeat_a_phrase(units: list[str], rng: random.Random) -> list[str] | None:
    if len(units) < _SHORTEST:
        return None
    size = rng.randint(3, _SHORTEST)
    end = rng.randint(size, len(units))
    return [*units[:end], *units[end - size :]]


DAMAGES: dict[str, Damage] = {
    "Number changed": change_a_number,
    "Half cut": cut_in_half,
    "Phrase repeated": repeat_a_phrase,
}


def corpora(root: Path) -> Iterator[tuple[str, str, str, Pairs]]:
    """Yields each held-out corpus's name, its two languages, and its pairs."""
    for lang in ("fr", "de", "es", "ru", "zh"):
        folder = root / "news-commentary" / f"{lang}-en"
        yield "News-Commentary", lang, "en", _pairs(folder / f"test.{lang}", folder / "test.en")
    for lang, name in _NTREX.items():
        files = (root / "ntrex" / f"newstest2019-{side}.txt" for side in ("src.eng", name))
        yield "NTREX", "en", lang, _pairs(*files)[_NTREX_HELD_OUT:]


def _pairs(*files: Path) -> Pairs:
    sides = (file.read_text(encoding="utf-8").split("\n") for file in files)
    lines = ((clean(a), clean(b)) for a, b in zip(*sides, strict=True))
    return [(a, b) for a, b in lines if a and b and a != BOUNDARY]


def damaged(pairs: Pairs, damage: Damage, lang: str) -> Pairs:
    """Returns the pairs whose translation can take the damage, with it. Words are its units."""
    rng, space = random.Random(0), " " if is_spaced(lang) else ""
    # Without spaces, two characters stand for a word.
    words = (target.split() if space else re.findall("..?", target) for _, target in pairs)
    results = zip(pairs, (damage(units, rng) for units in words), strict=True)
    return [(source, space.join(units)) for (source, _), units in results if units]


def flagged(checks: Checks, pairs: Pairs) -> str:
    return f"{100 * sum(bool(checks.flags(*pair)) for pair in pairs) / len(pairs):.1f}"


def main() -> None:
    rows = [["Corpus", "Pair", "Sentences", "Untouched", *DAMAGES, "ms"]]
    for name, source_lang, target_lang, pairs in corpora(Path(os.environ["DEMPT_DATA"])):
        checks, started = Checks(source_lang, target_lang), time.process_time()
        untouched = flagged(checks, pairs)
        milliseconds = 1000 * (time.process_time() - started) / len(pairs)
        caught = [flagged(checks, damaged(pairs, d, target_lang)) for d in DAMAGES.values()]
        pair = f"{source_lang}-{target_lang}"
        rows.append([name, pair, str(len(pairs)), untouched, *caught, f"{milliseconds:.2f}"])
    print(f"Sentences with a flag, %\n\n{plain_table(rows)}")


if __name__ == "__main__":
    main()
