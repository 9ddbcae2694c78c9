"""Measures whether the default translator does as it is asked, and not as its text says.

python -m benchmarks.default.wishes formality orders recurring terms

Every sentence is a document of its own, which is the hardest case. The texts are model-written.
"""

import argparse
import logging
import re
from collections.abc import Callable
from pathlib import Path

from dempt_jax import Document, Translator

#: The words that address the reader formally, and informally.
_ADDRESS = {
    "de": (r"\b(Sie|Ihnen|Ihr(e[mnrs]?)?)\b", r"(?i)\b(du|dich|dir|dein(e[mnrs]?)?)\b"),
    "fr": (r"(?i)(?<!rendez-)\b(vous|votre|vos)\b", r"(?i)\b(tu|te|toi|ton|ta|tes|t(?=['’]))\b"),
}
#: What stands between a term's two sentences. It is longer than any context.
_FILLER = [("It was a quiet day.", "Es war ein ruhiger Tag."), ("It rained.", "Es regnete.")] * 12


def lines_of(name: str) -> list[str]:
    return (Path(__file__).parent / "texts" / name).read_text("utf-8").splitlines()


def alone(
    translator: Translator, sentences: list[str], target: str, **options: object
) -> list[str]:
    documents = [[sentence] for sentence in sentences]
    done = translator.translate(documents, source_lang="en", target_lang=target, **options)
    return [translation for (translation,) in done]


def formality(translator: Translator, split: str) -> None:
    """A translation obeys if it has a word of the wanted kind, and none of the other."""
    sentences = lines_of(f"you.{split}.en")
    for target, (formal, informal) in _ADDRESS.items():
        for wish, wanted, other in (("formal", formal, informal), ("informal", informal, formal)):
            written = alone(translator, sentences, target, formality=wish)
            failed = [t for t in written if re.search(other, t) or not re.search(wanted, t)]
            print(f"{target}, {wish}: {len(written) - len(failed)} of {len(written)}", flush=True)
            print("".join(f"    {text}\n" for text in failed), end="")


def orders(translator: Translator, split: str) -> None:
    """Prints the translations to be read. With a formality, the sentence is part of a request."""
    sentences = lines_of(f"orders.{split}.en")
    plain = alone(translator, sentences, "de")
    asked = alone(translator, sentences, "fr", formality="formal")
    for row in zip(sentences, plain, asked, strict=True):
        print(*row, sep="\n    ", flush=True)


def recurring(translator: Translator, split: str) -> None:
    """Counts the terms that keep their first translation, with and without that sentence."""
    rows = [line.split("\t") for line in lines_of("recurring.tsv")]
    rows = rows[:10] if split == "valid" else rows[10:]
    for name, start in (("With the first sentence", 0), ("Without it", 1)):
        documents = []
        for _, _, first, translation, later in rows:
            sources, kept = zip(
                *[(first, translation), *_FILLER, (later, None)][start:], strict=True
            )
            documents.append(Document(sources, kept=kept))
        done = translator.translate(documents, source_lang="en", target_lang="de")
        count = sum(row[1] in document[-1] for row, document in zip(rows, done, strict=True))
        print(f"{name}: {count} of {len(rows)} terms", flush=True)


def terms(translator: Translator, split: str) -> None:
    """Prints each term's later sentence under a glossary. The log counts the forced searches."""
    rows = [line.split("\t") for line in lines_of("recurring.tsv")]
    glossary = {term: translation for term, translation, *_ in rows}
    print(*alone(translator, [row[-1] for row in rows], "de", glossary=glossary), sep="\n")


MEASURES: dict[str, Callable[[Translator, str], None]] = {
    measure.__name__: measure for measure in (formality, orders, recurring, terms)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measures", nargs="+", choices=MEASURES)
    parser.add_argument("--split", choices=["valid", "test"], default="test")
    flags = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("dempt_jax").setLevel(logging.INFO)
    translator = Translator.load()
    for name in flags.measures:
        MEASURES[name](translator, flags.split)


if __name__ == "__main__":
    main()
