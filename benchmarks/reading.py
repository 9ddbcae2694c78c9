"""Measures reading and writing each format at two sizes, with a translator that returns its input.

python -m benchmarks.reading
"""

import argparse
import json
import multiprocessing
import resource
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from dempt_jax.config.schema import FileOptions
from dempt_jax.formats.common.pieces import Side
from dempt_jax.text.plain_table import plain_table
from dempt_jax.translation.batching import Batch, TranslatedPiece, batches
from dempt_jax.translation.file_job import FileJob
from dempt_jax.translation.records import Record

_TEXT = "Le chat dort sur la table de la cuisine depuis ce matin, et il ne bouge pas."
_SEGMENTS = "".join(f'<seg id="{n}">{_TEXT}</seg>\n' for n in range(10))
_UNIT = f'<tu><tuv xml:lang="fr"><seg>{_TEXT}</seg></tuv></tu>\n'
#: For each file: its start, ten sentences, and its end.
FILES = {
    "lines.txt": ("", f"{_TEXT}\n" * 10 + "<d>\n", ""),
    "a.tsv": ("fr\ten\n", f"{_TEXT}\t{_TEXT}\n" * 10 + "\n", ""),
    "a.csv": ("fr,en\n", f'"{_TEXT}",\n' * 10 + "\n", ""),
    "a.jsonl": ("", json.dumps({"fr": [_TEXT] * 10}) + "\n", ""),
    "wmt.xml": ("<dataset>", f"<doc><src>{_SEGMENTS}</src></doc>\n", "</dataset>"),
    "a.sgm": ("<srcset>", f"<doc>{_SEGMENTS}</doc>\n", "</srcset>"),
    "a.tmx": ("<tmx><body>", _UNIT * 10, "</body></tmx>"),
    "prose.txt": ("", f"{_TEXT} " * 10 + "\n\n", ""),
    "a.srt": ("", f"1\n00:00:01,000 --> 00:00:02,000\n{_TEXT}\n\n" * 10, ""),
    "a.md": ("", f"{_TEXT} ".replace("chat", "*chat*") * 10 + "\n\n", ""),
}


def _unchanged(batch: Batch) -> Iterator[TranslatedPiece]:
    return batch.translated([[Record(source=x, translation=x) for x in d] for d in batch.documents])


def measure(name: str, sentences: int) -> tuple[float, float]:
    """Reads and writes one generated file, and returns the CPU seconds and the peak MiB."""
    start, ten, end = FILES[name]
    side = Side("source", "fr", "en", FileOptions(format="text" if "prose" in name else None))
    with tempfile.TemporaryDirectory() as folder:
        with (path := Path(folder, name)).open("w", encoding="utf-8") as file:
            file.writelines([start, *[ten] * (sentences // 10), end])
        started = time.process_time()
        job = FileJob.plan(str(path), path.with_stem("output"), side)
        job.write(piece for batch in batches(job.pieces()) for piece in _unchanged(batch))
        assert job.sentences >= sentences
    return time.process_time() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sentences", type=int, default=10_000, help="in the smaller file")
    count = parser.parse_args().sentences
    rows = [["File", "Seconds", "at 10 times", "Ratio", "MiB", "at 10 times"]]
    with multiprocessing.Pool(1, maxtasksperchild=1) as pool:
        for name in FILES:
            (a, small), (b, large) = (pool.apply(measure, (name, n)) for n in (count, 10 * count))
            rows.append(
                [name, f"{a:.2f}", f"{b:.2f}", f"{b / a:.1f}", f"{small:.0f}", f"{large:.0f}"]
            )
    print(plain_table(rows), end="")


if __name__ == "__main__":
    main()
