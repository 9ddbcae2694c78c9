"""Measures a translation memory: its speed at a million pairs, and what close matches do to chrF.

DEMPT_DATA=/path/to/data python -m benchmarks.memory speed
DEMPT_DATA=/path/to/data python -m benchmarks.memory quality
"""

import argparse
import json
import os
import random
import re
import resource
import statistics
import tempfile
import time
from pathlib import Path

import sacrebleu

from dempt_jax.formats.common.pieces import Side
from dempt_jax.translation.matching import Query
from dempt_jax.translation.memory import Memory

_SIDE = Side("source", "fr", "en")
_QUERIES, _HELD_OUT = 500, 800


def speed(data: Path, folder: Path, pairs: int) -> None:
    """A source joins thirds of three real sentences. A query is one with every fifth word new."""
    lines = (data / "news-commentary/fr-en/train.fr").read_text("utf-8").splitlines()
    sentences, rng, queries = (
        [line.split() for line in lines if len(line) > 40],
        random.Random(0),
        [],
    )
    with (folder / "memory.tsv").open("w", encoding="utf-8") as file:
        for n in range(pairs):
            parts = enumerate(rng.choices(sentences, k=3))
            words = [
                w for i, own in parts for w in own[i * len(own) // 3 : (i + 1) * len(own) // 3]
            ]
            file.write(f"{' '.join(words)}\tTranslation {n}.\n")
            if n % (pairs // _QUERIES) == 0:
                changed = (
                    rng.choice(rng.choice(sentences)) if i % 5 == 4 else w
                    for i, w in enumerate(words)
                )
                queries.append((" ".join(changed), " ".join(words)))
    for what in ("Indexing", "Opening again"):
        started = time.perf_counter()
        memory = Memory.open([str(folder / "memory.tsv")], _SIDE)
        print(f"{what}: {time.perf_counter() - started:.1f} s")
    times, found = [], 0
    for query, source in queries:
        started = time.perf_counter()
        match = memory.exact(Query(query)) or memory.closest(query)
        times.append(1000 * (time.perf_counter() - started))
        found += getattr(match, "source", query) == source
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"A sentence: {statistics.mean(times):.1f} ms, and {max(times):.1f} at most")
    print(f"Its own source found: {found / len(queries):.1%}\nPeak memory: {peak:.0f} MiB")


def quality(data: Path, folder: Path, backbone: str) -> None:
    """Translates the held-out segments that have a close match, without the memory and with it."""
    from dempt_jax import Translator

    lines = (data / "localization-xml-fr-en/pairs.jsonl").read_text("utf-8").splitlines()
    rows = [{k: re.sub(r"</?\w+>", "", v) for k, v in json.loads(line).items()} for line in lines]
    (path := folder / "memory.jsonl").write_text("\n".join(map(json.dumps, rows[:_HELD_OUT])))
    memory, examples = (
        Memory.open([str(path)], _SIDE),
        [(r["fr"], r["en"]) for r in rows[:_HELD_OUT]],
    )
    close = [
        r for r in rows[_HELD_OUT:] if memory.closest(r["fr"]) and not memory.exact(Query(r["fr"]))
    ]
    print(f"{len(close)} of {len(rows) - _HELD_OUT} held-out segments have a close match.")
    translator = Translator.prompted(backbone, "fr", "en", examples=examples)
    for name, own in (("Without", None), ("With", path)):
        found = translator.translate([[r["fr"]] for r in close], beam=1, raw=True, memory=own)
        score = sacrebleu.corpus_chrf([d[0] for d in found], [[r["en"] for r in close]]).score
        print(f"{name} the memory: {score:.1f} chrF")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["speed", "quality"])
    parser.add_argument("--pairs", type=int, default=1_000_000)
    parser.add_argument("--backbone", default="HuggingFaceTB/SmolLM2-135M")
    flags, data = parser.parse_args(), Path(os.environ["DEMPT_DATA"])
    with tempfile.TemporaryDirectory() as folder:
        if flags.measure == "speed":
            os.environ["DEMPT_CACHE"] = folder
            speed(data, Path(folder), flags.pairs)
        else:
            quality(data, Path(folder), flags.backbone)


if __name__ == "__main__":
    main()
