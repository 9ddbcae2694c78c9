"""Times DeMPT in PyTorch: training on sorted batches, and a search that drops ended sentences."""

import itertools
import random
import statistics
import time
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch.nn.functional import pad

from benchmarks.speed.torch_batches import (
    fastest_dtype,
    padded_slots,
    sorted_batches,
    timed_training,
    torch_device,
)
from benchmarks.speed.torch_dempt import Encoded, Prompts, TorchDempt, limit_of
from benchmarks.speed.workload import BATCH_TOKENS, MATRIX_SHAPES, Rounds, Workload
from dempt_jax.data.examples import Example
from dempt_jax.training.allocation import keep_freed_memory


def limits(w: Workload, dtype: str | None = None) -> Rounds:
    """Measures the rate of a large matrix product in PyTorch, which may differ from JAX's."""
    device, name = torch_device(w), dtype or fastest_dtype(w)

    def rate(m: int, k: int, n: int) -> float:
        a, b = (
            torch.randn(shape, dtype=getattr(torch, name), device=device)
            for shape in ((m, k), (n, k))
        )
        result, times = a @ b.T, []
        for _ in range(7):
            started = time.perf_counter()
            torch.matmul(a, b.T, out=result)[0, 0].item()
            times.append(time.perf_counter() - started)
        return 2 * m * k * n / statistics.median(times)

    shapes = MATRIX_SHAPES["cpu" if device == "cpu" else "other"]
    while True:
        yield {"value": max(itertools.starmap(rate, shapes)) / 1e9, "dtype": name}


def train(w: Workload, dtype: str | None = None) -> Rounds:
    keep_freed_memory()  # `dempt train` uses the same allocator settings.
    model = _model(w, dtype)
    optimizer = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], 1e-5)
    batches = list(sorted_batches(w.train_examples, w.peer_slots))
    together = max(w.batch_tokens // w.peer_slots, 1)
    order = itertools.cycle(random.Random(0).sample(batches, len(batches)))

    def step() -> int:
        parts = list(itertools.islice(order, together))
        for part in parts:
            loss = model.loss(model.prompts(), part) / sum(len(e.labels) for p in parts for e in p)
            loss.backward()
        torch.nn.utils.clip_grad_norm_(optimizer.param_groups[0]["params"], 1.0)
        optimizer.step()
        optimizer.zero_grad()
        loss.item()
        return sum(map(padded_slots, parts))

    for figures in timed_training(w, batches, step):
        yield figures | _facts(model)


def decode(w: Workload, dtype: str | None = None) -> Rounds:
    model, examples = _model(w, dtype), w.test_examples["sliding"]
    translate(model, examples[:2], w)
    while True:
        started = time.perf_counter()
        outputs = translate(model, examples, w)
        rate = len(examples) / (time.perf_counter() - started)
        yield {"value": rate, "outputs": outputs, **_facts(model)}


def latency(w: Workload, dtype: str | None = None) -> Rounds:
    """Measures the mean seconds for one tokenised sentence, with prompts computed beforehand."""
    model = _model(w, dtype)
    w, examples = replace(w, decode=replace(w.decode, beam=1)), list(w.lone_examples.values())
    prompts = model.prompts().detach()
    translate(model, examples[:1], w, prompts)
    while True:
        started = time.perf_counter()
        for example in examples:
            translate(model, [example], w, prompts)
        yield {"value": (time.perf_counter() - started) / len(examples), **_facts(model)}


@torch.inference_mode()
def translate(
    model: TorchDempt, examples: Sequence[Example], w: Workload, prompts: Prompts | None = None
) -> list[list[int]]:
    prompts, outputs = model.prompts() if prompts is None else prompts, {}
    by_length = sorted(examples, key=lambda e: len(e.source))
    for first in range(0, len(examples), w.peer_batch):
        # Encodes the batch in groups of similar context length, which need little padding.
        parts = list(sorted_batches(by_length[first : first + w.peer_batch], BATCH_TOKENS // 4))
        encoded = _join([model.encode(prompts, part) for part in parts])
        batch = [example for part in parts for example in part]
        outputs.update(zip(batch, _search(model, prompts, encoded, batch, w), strict=True))
    return [outputs[example] for example in examples]


def _search(
    model: TorchDempt, prompts: Prompts, encoded: Encoded, batch: Sequence[Example], w: Workload
) -> list[list[int]]:
    """Runs beam search with the package's rules for stopping, and returns the best tokens."""
    beam, config, device = w.decode.beam, w.decode, model.device
    limits = [limit_of(e, config.length_ratio, config.length_margin) for e in batch]
    cache, mask, means = (
        model.open_cache(prompts[2], encoded.kv, len(batch)),
        encoded.mask,
        encoded.means,
    )
    ends = torch.tensor(w.end_tokens, device=device)
    not_live = torch.tensor(w.end_tokens + w.banned_tokens, device=device)
    weights, rows = model.weights(), list(range(len(batch)))
    best, ended = [(-torch.inf, []) for _ in batch], [0] * len(batch)
    # The first step runs one hypothesis for each sentence.
    live = torch.full((len(batch), 1), w.start_token, device=device)
    totals = torch.zeros(len(batch), 1, device=device)

    def penalty(length: int) -> float:
        return ((5 + length) / 6) ** config.length_penalty

    for length in itertools.count(1):
        mask = pad(mask, (0, 1), value=True)
        logits = model.logits(means, model.run(live[:, -1:], mask, cache)[:, 0])
        p = torch.tensordot(weights, logits.softmax(-1), 1)
        ending = totals + p[:, ends].amax(1).log().view_as(totals)
        top, tokens = p.index_fill_(1, not_live, 0).topk(beam)
        width = totals.shape[1]
        totals, chosen = (totals.view(-1, 1) + top.log()).view(len(rows), -1).topk(beam)
        parents = chosen // beam + width * torch.arange(len(rows), device=device)[:, None]
        before, tokens = live, tokens.view(len(rows), -1).gather(1, chosen)
        live = torch.cat([live[parents], tokens[..., None]], 2)
        bar = torch.cat([ending, totals], 1).topk(beam).values[:, -1:]
        scores, finishers = ending.masked_fill(ending < bar, -torch.inf).max(1)
        facts = scores, finishers, (ending >= bar).sum(1), totals[:, 0]

        kept = []
        for i, (score, finisher, count, leader) in enumerate(
            zip(*(x.tolist() for x in facts), strict=True)
        ):
            row = rows[i]
            ended[row] += count
            if score / penalty(length) > best[row][0]:
                best[row] = score / penalty(length), before[i * width + finisher, 1:].tolist()
            if length >= limits[row]:
                best[row] = best[row] if ended[row] else (leader, live[i, 0, 1:].tolist())
            elif leader / penalty(length if ended[row] >= beam else limits[row]) > best[row][0]:
                kept.append(i)
        if not kept:
            break
        rows, totals, order = [rows[i] for i in kept], totals[kept], parents[kept].flatten()
        live, mask, means = live[kept].flatten(0, 1), mask[order], means[order]
        cache.reorder_cache(order)
    return [tokens for _, tokens in best]


def _join(parts: Sequence[Encoded]) -> Encoded:
    """Pads encoded groups to one source length, and joins them into one batch."""
    width = max(part.mask.shape[1] for part in parts)
    kv = [
        tuple(
            torch.cat([pad(x, (0, 0, 0, width - x.shape[2])) for x in side])
            for side in zip(*layer, strict=True)
        )
        for layer in zip(*(part.kv for part in parts), strict=True)
    ]
    mask = torch.cat([pad(part.mask, (0, width - part.mask.shape[1])) for part in parts])
    return Encoded(kv, mask, torch.cat([part.means for part in parts]))


def _model(w: Workload, dtype: str | None) -> TorchDempt:
    return TorchDempt(w.backbone, w.model, torch_device(w), dtype or fastest_dtype(w))


def _facts(model: TorchDempt) -> dict[str, int | str]:
    """Returns the model's type and, on a GPU, the peak of its memory."""
    peak = {} if model.device == "cpu" else {"peak": torch.cuda.max_memory_allocated()}
    return {"dtype": str(model.dtype).removeprefix("torch."), **peak}
