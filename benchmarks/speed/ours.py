"""The entries that time this package, and the device's peak rates under JAX."""

import functools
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
    MATRIX_SHAPES,
    READ_TOKENS,
    TRANSFORMER_OUTPUT,
    Rounds,
    TransformerWorkload,
    Workload,
)
from dempt_jax import Translator
from dempt_jax.artifacts.folder import load_model
from dempt_jax.artifacts.model import Model
from dempt_jax.config.fast import FAST_SEARCH, FAST_TRAINING
from dempt_jax.config.schema import Config, ContextConfig, DecodeConfig
from dempt_jax.data.batch import group_size, used_slots
from dempt_jax.data.examples import Example
from dempt_jax.data.packing import Rows, Shape
from dempt_jax.data.shapes import first_fit
from dempt_jax.decoding.engine import Engine
from dempt_jax.decoding.intake import Intake, Search
from dempt_jax.decoding.policies import GrowingTable
from dempt_jax.decoding.scheduler import Scheduler
from dempt_jax.decoding.table import token_rules
from dempt_jax.models.llm.backbone import Backbone
from dempt_jax.models.llm.linear import project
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
    shapes = MATRIX_SHAPES["cpu" if on_cpu else "other"]
    add_one = jax.jit(lambda x: x + 1, donate_argnums=0)

    def rate(m: int, k: int, n: int) -> float:
        a, b = (jax.random.normal(jax.random.key(0), s, dtype) for s in ((m, k), (k, n)))
        return 2 * m * k * n / statistics.median(_seconds(lambda: a @ b) for _ in range(7))

    keep_step_memory()  # Or each product would be timed with the page faults of its result.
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


def train(w: Workload, policy: str, fast: bool = False, dtype: str = "auto") -> Rounds:
    keys = (FAST_TRAINING if fast else {}) | {"context.policy": policy, "backbone.dtype": dtype}
    config = load_config("base", w.keys | keys)
    if fast:  # It leaves work out, so the count of FLOPs does not hold.
        return _training(w, config, None)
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
    w: Workload | TransformerWorkload,
    config: Config,
    flops: Callable[[ModelShape, Rows], float] | None,
) -> Rounds:
    """Measures training in sentences per second. `flops` counts the useful FLOPs of an epoch."""
    keep_step_memory()
    run, state = set_up(config, Path(tempfile.mkdtemp(dir=w.folder)))
    model, batches = run.base, run.batches
    trims, architecture = run.trims(), model.network.architecture
    train_step = make_train_step(model.system, run.optimizer, config, model.mesh, state, trims)
    numbers = itertools.count(1)

    def shapes(rows: Rows) -> list[Shape]:
        return [first_fit(used_slots([row]), trims or [batches.shape]) for row in rows]

    def cost(rows: Rows) -> float:
        return sum(map(architecture.row_costs.of_row, shapes(rows)))

    def step(number: int) -> None:
        nonlocal state
        state, metrics = train_step(state, model.network, run.batch(number)[0])
        jax.device_get(metrics)

    compiling = _compile_seconds(lambda: step(next(numbers)))
    epoch_cost, slots = cost(batches.rows), sum(map(sum, shapes(batches.rows)))
    epoch_flops = flops and flops(architecture, batches.rows)
    while True:
        # Rows are cut to several shapes, so an epoch's time is estimated from the time per cost.
        timed = [next(numbers) for _ in range(w.steps)]
        seconds = sum(_seconds(functools.partial(step, number)) for number in timed)
        epoch = seconds * epoch_cost / sum(cost(batches.rows_of(number)) for number in timed)
        yield {
            "value": len(w.train_examples) / epoch,
            "compile": compiling,
            "useful": batches.rows.tokens / slots,
            **({"flops": epoch_flops / epoch / 1e9} if epoch_flops else {}),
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


def decode(w: Workload, policy: str, dtype: str = "auto", fast: bool = False) -> Rounds:
    model = load_model(w.model, dtype=dtype)
    context = ContextConfig(model.settings.context.tokens, policy)
    model = replace(model, settings=replace(model.settings, context=context))
    return _decoding(
        model, w.test_examples[policy], replace(w.decode, **FAST_SEARCH if fast else {})
    )


def decode_transformer(w: TransformerWorkload, dtype: str = "auto") -> Rounds:
    config = DecodeConfig(length_ratio=0, length_margin=TRANSFORMER_OUTPUT)
    return _decoding(load_model(w.model, dtype=dtype).merged(), w.test_examples, config)


def _decoding(model: Model, examples: list[Example], config: DecodeConfig) -> Rounds:
    """Measures beam search in sentences per second, and keeps its outputs for comparison."""
    outputs, shares = {}, []

    def translate() -> None:
        engine = Engine(model, config)  # Each round gets a new engine, as each command does.
        for example in examples:
            engine.submit(example)
        for request, (best,) in engine.results():
            place = request.example.document, request.example.sentence
            outputs[place] = best.tokens[: best.length].tolist()
        shares.append(engine.first[0].useful_steps / engine.first[0].row_steps)

    compiling = _compile_seconds(translate)
    while True:
        yield {
            "value": len(examples) / _seconds(translate),
            "compile": compiling,
            "useful": shares[-1],
            "outputs": [outputs[key] for key in sorted(outputs)],
            **_device_peak(),
        }


def latency(w: Workload, dtype: str = "auto") -> Rounds:
    """Measures the mean seconds for one sentence through the API, and counts late compilations."""
    translator = Translator.load(w.model, dtype=dtype)
    search = {"beam": 1, "raw": True}  # The peer searches nothing twice either.
    compiling, late = _compile_seconds(lambda: translator.warm_up(**search)), compilations()
    while True:
        seconds = _seconds(lambda: [translator.translate(s, **search) for s in w.lone_examples])
        mean = seconds / len(w.lone_examples)
        yield {"value": mean, "compile": compiling, "late": len(late), **_device_peak()}


def greedy(
    w: Workload, system: str = "mpt", dtype: str = "auto", sequences: int | None = None
) -> Rounds:
    """Times generation alone, as llama.cpp does. No token ends a sequence."""
    model, w = load_model(w.model, dtype=dtype), replace(w, sequences=sequences or w.sequences)
    model = replace(model, settings=replace(model.settings, system=system))
    text = itertools.cycle([token for e in w.train_examples for token in e.source])
    examples = [
        Example(document=0, sentence=i, source=tuple(itertools.islice(text, GREEDY_SOURCE)))
        for i in range(w.sequences)
    ]
    config = replace(
        w.decode, beam=1, batch_size=w.sequences, length_ratio=0, length_margin=GREEDY_OUTPUT
    )
    requests, tokens = [*map(Search, examples)], []
    # Only the start token may end a sequence. If one does end early, its idle steps do not count.
    rules = token_rules(model).replace(ends=np.int32([model.tokenizer.bos]))
    sentences = list(Intake(model).encode(requests))

    def generate() -> None:
        scheduler = Scheduler(model, rules, GrowingTable(model, config))
        scheduler.intake.encode = lambda _: iter(sentences)
        for request in requests:
            scheduler.submit(request)
        while scheduler.pending:
            scheduler.step()
        tokens.append(scheduler.useful_steps)

    compiling = _compile_seconds(generate)
    while True:
        seconds = _seconds(generate)
        yield {"value": tokens[-1] / seconds, "compile": compiling, **_device_peak()}


def read(w: Workload, dtype: str) -> Rounds:
    """Times one pass over a text, which gives its keys and values and the next token's logits."""
    backbone = load_model(w.model, dtype=dtype).network
    text = np.resize([token for e in w.train_examples for token in e.source], (1, READ_TOKENS))

    @jax.jit
    def run(backbone: Backbone, text: jax.Array) -> Any:
        states, kv = backbone.run_text(text)
        return project(states[:, -1], backbone.head), kv

    compiling = _compile_seconds(lambda: jax.block_until_ready(run(backbone, text)))
    while True:
        seconds = _seconds(lambda: run(backbone, text))
        yield {"value": READ_TOKENS / seconds, "compile": compiling, **_device_peak()}


def _seconds(work: Callable[[], Any]) -> float:
    started = time.perf_counter()
    jax.block_until_ready(work())
    return time.perf_counter() - started


def _compile_seconds(work: Callable[[], Any]) -> float:
    """Does the work once, and returns the seconds spent on lowering and compiling."""
    durations = compilations()
    work()
    return sum(durations)


def compilations() -> list[float]:
    """Returns a list that gets the seconds of each lowering and compilation from now on."""
    durations = []

    def listen(event: str, seconds: float, **_: Any) -> None:
        if event.endswith(("jaxpr_to_mlir_module_duration", "backend_compile_duration")):
            durations.append(seconds)

    jax.monitoring.register_event_duration_secs_listener(listen)
    return durations


def _device_peak() -> dict[str, int]:
    device = jax.local_devices()[0]
    return {} if device.platform == "cpu" else {"peak": device.memory_stats()["peak_bytes_in_use"]}
