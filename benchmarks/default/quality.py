"""Compares the default translator with a one-line prompt of its backbone, on test documents.

DEMPT_DATA=/path/to/data python -m benchmarks.default.quality fr-en de-en en-fr en-de
"""

import argparse
import functools
from collections.abc import Sequence
from pathlib import Path

from benchmarks.default import prompts
from benchmarks.default.passages import Output, Passage, kept, passages, score_rows
from benchmarks.speed.report import machine
from dempt_jax import Translator
from dempt_jax.text.plain_table import plain_table

_load = functools.cache(Translator.load)


def by_default(texts: Sequence[Passage]) -> Output:
    source, target = texts[0].languages
    documents = [list(text.sources) for text in texts]
    return _load().translate(documents, source_lang=source, target_lang=target)


SYSTEMS = {
    "one-line": functools.partial(prompts.translate, prompts.Variant("system")),
    "default": by_default,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs", nargs="+")
    parser.add_argument("--documents", type=int, default=20)
    parser.add_argument("--folder", type=Path, default=Path("runs/quality"), help="keeps outputs")
    flags = parser.parse_args()
    texts, outputs = list[Passage](), {name: Output() for name in SYSTEMS}
    for pair in flags.pairs:
        texts += (own := passages("test", tuple(pair.split("-")), flags.documents))
        for name, system in SYSTEMS.items():
            path = flags.folder / f"{name}.{pair}.{flags.documents}.json"
            output, seconds = kept(path, functools.partial(system, own))
            outputs[name] += output
            print(f"{pair}, {name}: {seconds / sum(map(len, output)):.2f} s a sentence", flush=True)
    print(f"{machine()}\n\n{plain_table(score_rows(texts, outputs))}", end="")


if __name__ == "__main__":
    main()
