"""Entries that time the `decode` command from start to exit, with a cache of their own."""

import sys
from collections.abc import Sequence

from benchmarks.speed.processes import run_program
from benchmarks.speed.workload import Rounds, Workload


def second_decode(w: Workload, stride: int) -> Rounds:
    """Times `decode` on ten sentences, after a first run has filled the compilation cache.

    Each round starts `stride` sentences after the one before, so 0 repeats the same file.
    """
    sentences = [sentence for document in w.documents for sentence in document]
    first, start = _decode(w, [sentences[:10]], stride)["value"], 0
    while True:
        start = (start + stride) % len(sentences)
        figures = _decode(w, [(sentences * 2)[start : start + 10]], stride)
        yield figures | {"compile": first - figures["value"]}


def scaling(w: Workload, times: int) -> Rounds:
    """Times `decode` on the first two thirds of the sentences, repeated `times` times."""
    left, documents = max(2 * sum(map(len, w.documents)) // 3, 1), []
    for document in w.documents:
        documents += [document[:left]] if left > 0 else []
        left -= len(document)
    if times == 1:
        _decode(w, documents)
    while True:
        yield _decode(w, documents * times)


def _decode(w: Workload, documents: Sequence[Sequence[str]], cache: int = 0) -> dict[str, float]:
    path = w.folder / "input.txt"
    path.write_text("".join(f"{s}\n" for d in documents for s in (*d, "<d>")), encoding="utf-8")
    _, seconds, peak = run_program(
        [sys.executable, "-m", "dempt_jax.decode", "--model", w.model, "--input", path],
        DEMPT_CACHE=str(w.folder / f"cache-{cache}"),
    )
    return {"value": seconds, "peak": peak}
