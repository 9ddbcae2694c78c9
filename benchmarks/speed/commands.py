"""Entries that time whole commands, from start to exit."""

import sys
from collections.abc import Sequence
from pathlib import Path

from benchmarks.speed.processes import run_program
from benchmarks.speed.workload import Rounds, Workload
from dempt_jax.text.documents import Document, format_documents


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


def prompted(w: Workload, sentences: int | None = None) -> Rounds:
    """Times greedy `decode` with the untrained chat model in int8, once its caches are warm."""
    command = [sys.executable, "-m", "dempt_jax.decode", "--backbone", w.backbone, "--beam", 1]
    command += ["--template", "chat", "--dtype", "int8", "--input", _lines(w, sentences)]
    command += ["--source-lang", "fr", "--target-lang", "en"]
    first = run_program(command)[1]
    while True:
        _, seconds, peak = run_program(command)
        yield {"value": seconds, "peak": peak, "compile": first - seconds}


def generate(w: Workload) -> Rounds:
    """Times the same job as a PyTorch program."""
    from benchmarks.speed.torch_batches import fastest_dtype  # Only this entry needs PyTorch.

    command, dtype = [sys.executable, "-m", "benchmarks.speed.torch_generate"], fastest_dtype(w)
    while True:
        _, seconds, peak = run_program([*command, w.backbone, _lines(w), dtype, w.peer_batch])
        yield {"value": seconds, "peak": peak, "dtype": dtype}


def _lines(w: Workload, count: int | None = None) -> Path:
    """Writes the first `count` sentences to a file, a line each."""
    path, sentences = w.folder / f"lines-{count}.txt", [s for d in w.documents for s in d]
    path.write_text("".join(f"{s}\n" for s in sentences[:count]), encoding="utf-8")
    return path


def _decode(w: Workload, documents: Sequence[Sequence[str]], cache: int = 0) -> dict[str, float]:
    path = w.folder / "input.txt"
    path.write_text(format_documents(map(Document, documents)), encoding="utf-8")
    _, seconds, peak = run_program(
        [sys.executable, "-m", "dempt_jax.decode", "--model", w.model, "--input", path],
        DEMPT_CACHE=str(w.folder / f"cache-{cache}"),
    )
    return {"value": seconds, "peak": peak}
