"""Times getting a large corpus ready for training, the first time and the second."""

import argparse
import itertools
import os
import resource
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.speed.preparation import data_folder
from benchmarks.speed.processes import new_process
from dempt_jax.data.batch import to_batch
from dempt_jax.data.builder import ExampleBuilder
from dempt_jax.data.corpora import StoredPair
from dempt_jax.models.llm.loading import find_backbone
from dempt_jax.text.templates import text_framing
from dempt_jax.text.tokenizer import HubTokenizer
from dempt_jax.training.batches import Batches
from dempt_jax.training.config import load_config

_STEPS = 5000


def write_corpus(path: Path, original: Path, pairs: int) -> None:
    """Repeats the `original` documents up to `pairs` sentences, each made unique by a number."""
    lines, numbers = original.read_text(encoding="utf-8").splitlines(), itertools.count(1)
    with path.open("w", encoding="utf-8") as file:
        for line in itertools.cycle(lines):
            number = 0 if line == "<d>" else next(numbers)
            if number > pairs:
                break
            file.write(f"{line} {number}\n" if number else "<d>\n")


def start(keys: dict[str, str]) -> str:
    """Prepares the data as `train` does, builds many batches, and reports the time and memory."""
    config = load_config("base", keys)
    snapshot = find_backbone(config.backbone.name)
    tokenizer = HubTokenizer.load(snapshot.folder)
    before, started = psutil.Process().memory_info().rss, time.perf_counter()
    corpus = StoredPair.read("data.train", config.data.train)
    reading = ExampleBuilder(config.context, text_framing(tokenizer, "French", "English", "\n"))
    examples = corpus.examples(tokenizer, reading, config.data.max_tokens)
    batches = Batches([examples], config, snapshot.architecture.row_costs)
    ready = time.perf_counter()
    for step in range(1, _STEPS + 1):
        to_batch(batches.rows_of(step), batches.shape, batches.rows_per_step)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 - before
    return (
        f"{len(examples):,} pairs ready in {ready - started:.1f} s; "
        f"{(time.perf_counter() - ready) / _STEPS * 1000:.1f} ms a batch; "
        f"peak data memory {peak / 2**30:.2f} GiB"
    )


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.corpus", description=__doc__)
    parser.add_argument("--pairs", type=int, default=1_000_000)
    parser.add_argument("--policy", default="sliding", help="sliding has the most to pack")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="dempt-corpus-") as name:
        folder, keys = Path(name), {"context.policy": args.policy}
        os.environ["DEMPT_CACHE"] = str(folder / "cache")
        for side, file in (("source", "train.fr"), ("target", "train.en")):
            write_corpus(folder / file, data_folder() / file, args.pairs)
            keys[f"data.train.{side}"] = str(folder / file)
        for title in ("First start", "Second start"):
            with new_process() as process:
                print(f"{title}: {process.submit(start, keys).result()}", flush=True)
        size = sum(path.stat().st_size for path in folder.glob("cache/data/*/*"))
        print(f"Cache: {size / 2**30:.2f} GiB")


if __name__ == "__main__":
    main()
