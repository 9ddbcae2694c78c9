"""The entries that time this package, and the device's peak rates under JAX."""

import itertools
import statistics
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.speed.workload import (
    GREEDY_OUTPUT,
    GREEDY_SOURCE,
    TRANSFORMER_OUTPUT,
    Rounds,
    TransformerWorkload,
    Workload,
)
from dempt_jax.artifacts.folder import load_model
from dempt_jax.artifacts.model import Model
from dempt_jax.config.schema import Config, ContextConfig, DecodeConfig
from dempt_jax.data.batch import group_size
from dempt_jax.data.examples import Example
from dempt_jax.data.packing import Rows
from dempt_jax.decoding.engine import Engine, Request, Scheduler
from dempt_jax.decoding.table import token_rules
from dempt_jax.models.shape import ModelShape
from dempt_jax.systems.rules import resolve_system
from dempt_jax.training.allocation import keep_step_memory
from dempt_jax.training.config import load_config
from dempt_jax.training.setup import set_up
from dempt_jax.training.step import make_train_step


def limits(w: Workload) -> Rounds:
    """Measures the best rate of large matrix products, and memory bandwidth (reads plus writes)."""
    on_cpu = w.platform == "cpu"
    dtype = jnp.float32 if on_cpu else jnp.bfloat16
    shapes = [(2048, 576, 1536), (2048, 2048, 2048)] if on_cpu else [(8192, 8192, 8192)]
    add_one = jax.jit(lambda x: x + 1, donate_argnums=0)

    def rate(m: int, k: int, n: int) -> float:
        a, b = (jax.random.normal(jax.random.key(0), s, dtype) for s in ((m, k), (k, n)))
        return 2 * m * k * n / statistics.median(_seconds(lambda: a @ b) for _ in range(21))

    buffers = [jnp.zeros(1 << 27)]
    while True:
        copy = min(
            _seconds(lambda: buffers.append(add_one(buffers.pop())) or buffers) for _ in "123"
        )
        yield {
            "value": max(itertools.starmap(rate, shapes)) / 1e9,
            "bandwidth": 2 * buffers[0].nbytes / copy / 1e9,
            "device": jax.devices()[0].device_kind,
        }


def train(w: Workload, policy: str, dtype: str = "auto") -> Rounds:
    config = load_config("base", w.keys | {"context.policy": policy, "backbone.dtype": dtype})
    return _training(w, config, lambda a, rows: useful_flops(a, rows, w))


def train_transformer(w: TransformerWorkload) -> Rounds:
    def flops(a: ModelShape, rows: Rows) -> float:
        """Counts an epoch's FLOPs in products with weights: 6 for each weight and token.

        Source and target tokens each pass through half of cross attention's weights.
        """
        layer, cross = a.layer_weights, 2 * a.width**2
        source, target = (
            sum(len(getattr(e, x)) for e in w.train_examples) for x in ("source", "labels")
        )
        return 6 * (a.layers * (layer + cross) * (source + target) + a.vocab * a.width * target)

    return _training(w, resolve_system(load_config("transformer", w.keys)), flops)


def _training(
    w: Workload | TransformerWorkload, config: Config, flops: Callable[[ModelShape, Rows], float]
) -> Rounds:
    """Measures training in sentences per second. `flops` counts the useful FLOPs of an epoch."""
    keep_step_memory()
    run, state = set_up(config, Path(tempfile.mkdtemp(dir=w.folder)))
    model, batches = run.base, run.batches
    train_step = make_train_step(model.system, run.optimizer, config, model.mesh, state, run.trims())
    numbers = itertools.count(1)

    def step() -> None:
        nonlocal state
        state, metrics = train_step(state, model.network, run.batch(next(numbers))[0])
        jax.device_get(metrics)

    compiling = _compile_seconds(step)
    while True:
        # All steps have the same shape, so a few of them predict the time of an epoch.
        epoch = batches.per_epoch * statistics.mean(_seconds(step) for _ in range(w.steps))
        yield {
            "value": len(w.train_examples) / epoch,
            "compile": compiling,
            "flops": flops(model.network.architecture, batches.rows) / epoch / 1e9,
            "useful": batches.rows.tokens / len(batches.rows) / sum(batches.shape),
            **_device_peak(),
        }


def useful_flops(a: ModelShape, rows: Rows, w: Workload) -> float:
    """Counts the FLOPs of the forward and backward passes over the `rows`.

    Padding, masked keys, recomputation and the adapter do not count.
    """

    def pairs(tokens: int, before: int) -> float:
        return tokens * (w.prompt_length + before + (tokens + 1) / 2)

    groups = [group for row in rows for group in row]
    examples = [example for group in groups for example in group]
    seen = sum(pairs(group_size(group).context, 0) for group in groups) + sum(
        pairs(len(e.source), e.context_length) + pairs(len(e.labels), len(e.source))
        for e in examples
    )
    return (
        4 * a.layers * a.layer_weights * rows.tokens
        + 4 * 3 * a.vocab * a.width * sum(len(e.labels) for e in examples)
        + 12 * a.layers * a.heads * a.head_dim * seen
    )


def decode(w: Workload, policy: str) -> Rounds:
    model = load_model(w.model)
    context = ContextConfig(model.settings.context.tokens, policy)
    model = replace(model, settings=replace(model.settings, context=context))
    return _decoding(model, w.test_examples[policy], w.decode)


def decode_transformer(w: TransformerWorkload) -> Rounds:
    config = DecodeConfig(length_ratio=0, length_margin=TRANSFORMER_OUTPUT)
    return _decoding(load_model(w.model).merged(), w.test_examples, config)


def _decoding(model: Model, examples: list[Example], config: DecodeConfig) -> Rounds:
    """Measures beam search in sentences per second, and keeps its outputs for comparison."""
    outputs, shares = {}, []

    def translate() -> None:
        engine = Engine(model, config)  # Each round gets a new engine, as each command does.
        for example in examples:
            engine.submit(example)
        for request, best in engine.results():
            place = request.example.document, request.example.sentence
            outputs[place] = best.tokens[: best.length].tolist()
        shares.append(engine.plain.useful_steps / engine.plain.row_steps)

    compiling = _compile_seconds(translate)
    while True:
        yield {
            "value": len(examples) / _seconds(translate),
            "compile": compiling,
            "useful": shares[-1],
            "outputs": [outputs[key] for key in sorted(outputs)],
            **_device_peak(),
        }


def greedy(w: Workload, system: str, dtype: str = "auto") -> Rounds:
    """Times generation alone, as llama.cpp does. No token ends a sequence."""
    model = load_model(w.model, dtype=dtype)
    model = replace(model, settings=replace(model.settings, system=system))
    text = itertools.cycle([token for e in w.train_examples for token in e.source])
    examples = [
        Example(document=0, sentence=i, source=tuple(itertools.islice(text, GREEDY_SOURCE)))
        for i in range(w.sequences)
    ]
    config = replace(
        w.decode, beam=1, batch_size=w.sequences, length_ratio=0, length_margin=GREEDY_OUTPUT
    )
    requests, tokens = [*map(Request, examples)], []
    sentences = list(Scheduler(model, config).encode(requests))
    # Only the start token may end a sequence. If one does end early, its idle steps do not count.
    rules = token_rules(model).replace(ends=np.int32([model.tokenizer.bos]))

    def generate() -> None:
        scheduler = Scheduler(model, config)
        scheduler.rules, scheduler.encode = rules, lambda _: iter(sentences)
        for request in requests:
            scheduler.submit(request)
        while scheduler.pending:
            scheduler.step()
        tokens.append(scheduler.useful_steps)

    compiling = _compile_seconds(generate)
    while True:
        seconds = _seconds(generate)
        yield {"value": tokens[-1] / seconds, "compile": compiling, **_device_peak()}


def _seconds(work: Callable[[], Any]) -> float:
    started = time.perf_counter()
    jax.block_until_ready(work())
    return time.perf_counter() - started


def _compile_seconds(work: Callable[[], Any]) -> float:
    """Does the work once, and returns the seconds spent on lowering and compiling."""
    durations = []

    def listen(event: str, seconds: float, **_: Any) -> None:
        if event.endswith(("jaxpr_to_mlir_module_duration", "backend_compile_duration")):
            durations.append(seconds)

    jax.monitoring.register_event_duration_secs_listener(listen)
    work()
    return sum(durations)


def _device_peak() -> dict[str, int]:
    device = jax.local_devices()[0]
    return {} if device.platform == "cpu" else {"peak": device.memory_stats()["peak_bytes_in_use"]}
