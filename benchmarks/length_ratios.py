"""Fits `WORDINESS` in `translation/checks.py`: how long each language's text is beside English.

    DEMPT_DATA=/path/to/data python -m benchmarks.length_ratios

It takes News-Commentary's training files where they have the language, and else the whole
sentences in the gettext catalogues that are installed on this machine.
"""

import argparse
import os
import statistics
from collections.abc import Iterator
from pathlib import Path

import polib

from dempt_jax import read_documents
from dempt_jax.config.default import KNOWN_LANGUAGES
from dempt_jax.text.documents import sentences_of
from dempt_jax.text.plain_table import plain_table
from dempt_jax.translation.checks import WORDINESS, Checks, latin_length

_SHORTEST = 40  # In characters of English.


def pairs_of(lang: str, locales: Path) -> tuple[str, list[tuple[str, str]]]:
    """Returns the name of a source, and its English sentences with their translations."""
    folder = Path(os.environ["DEMPT_DATA"], "news-commentary", f"{lang}-en")
    if not folder.is_dir():
        return "catalogues", sorted(set(_messages(lang, locales)))
    sides = (sentences_of(read_documents(folder / f"train.{code}")) for code in ("en", lang))
    return "News-Commentary", list(zip(*sides, strict=True))


def _messages(lang: str, locales: Path) -> Iterator[tuple[str, str]]:
    for path in locales.glob(f"{lang}/LC_MESSAGES/*.mo"):
        for entry in polib.mofile(str(path)):
            if (
                entry.msgid.endswith(".")
                and "\n" not in entry.msgid
                and entry.msgid != entry.msgstr
            ):
                yield entry.msgid, entry.msgstr


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("languages", nargs="*", default=KNOWN_LANGUAGES[1:])
    parser.add_argument("--locales", type=Path, default=Path("/usr/share/locale"))
    flags = parser.parse_args()
    rows = [["Language", "Source", "Pairs", "Median ratio", "In use", "Flagged for length, %"]]
    for lang in flags.languages:
        name, pairs = pairs_of(lang, flags.locales)
        pairs = [
            (english, other) for english, other in pairs if other and len(english) >= _SHORTEST
        ]
        ratio = statistics.median(latin_length(other) / len(english) for english, other in pairs)
        flagged = 100 * statistics.mean(Checks("en", lang).misfits(*pair) for pair in pairs)
        figures = len(pairs), f"{ratio:.2f}", WORDINESS.get(lang, ""), f"{flagged:.1f}"
        rows.append([lang, name, *map(str, figures)])
    print(plain_table(rows), end="")


if __name__ == "__main__":
    main()
