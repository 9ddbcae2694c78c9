"""What the PyTorch peers share: their device and type, batches sorted by length, and a timer."""

import time
import timeit
from collections.abc import Callable, Iterator, Sequence

import torch

from benchmarks.speed.workload import Rounds, TransformerWorkload, Workload
from dempt_jax.data.examples import Example


def sorted_batches(examples: Sequence[Example], slots: int) -> Iterator[list[Example]]:
    """Groups examples of similar length into batches of up to `slots` tokens, padding included."""
    batch: list[Example] = []
    for e in sorted(examples, key=lambda e: (e.context_length // 32, len(e.source), len(e.labels))):
        if batch and padded_slots([*batch, e]) > slots:
            yield batch
            batch = []
        batch.append(e)
    yield batch


def padded_slots(batch: Sequence[Example]) -> int:
    """Counts a batch's tokens once its contexts, sources and targets are padded to the longest."""
    lengths = [(e.context_length, len(e.source), len(e.labels)) for e in batch]
    return len(batch) * sum(map(max, zip(*lengths, strict=True)))


def torch_device(w: Workload | TransformerWorkload) -> str:
    if w.platform != "cpu" and not torch.cuda.is_available():
        raise NotImplementedError(f"PyTorch cannot use this {w.platform}")
    return "cpu" if w.platform == "cpu" else "cuda"


def fastest_dtype(w: Workload | TransformerWorkload) -> str:
    """Names the type in which PyTorch multiplies faster on this device."""

    def seconds(dtype: str) -> float:
        matrix = torch.ones(1024, 1024, dtype=getattr(torch, dtype))
        return min(timeit.repeat(lambda: matrix @ matrix.T, number=1, repeat=3))

    return min("float32", "bfloat16", key=seconds) if w.platform == "cpu" else "bfloat16"


def timed_training(
    w: Workload | TransformerWorkload, batches: Sequence[Sequence[Example]], step: Callable[[], int]
) -> Rounds:
    """Times `step`, which trains on some of the `batches` and returns their padded slots."""
    slots = sum(map(padded_slots, batches))
    useful = sum(padded_slots([e]) for e in w.train_examples) / slots
    step()
    while True:
        started = time.perf_counter()
        timed = sum(step() for _ in range(w.steps))
        # Batches differ in size, so an epoch's time is estimated from the time per padded token.
        epoch = (time.perf_counter() - started) / timed * slots
        yield {"value": len(w.train_examples) / epoch, "useful": useful}
