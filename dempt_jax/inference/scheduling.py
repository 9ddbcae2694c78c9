"""Keeps the rows of a search full: a sentence that ends gives its row to one that waits."""

import functools
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import jax
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Int

from dempt_jax.config.schema import DecodeConfig
from dempt_jax.corpus.examples import Example
from dempt_jax.corpus.glossary import leading_letters
from dempt_jax.corpus.languages import is_spaced
from dempt_jax.corpus.tokenizer import Tokenizer
from dempt_jax.inference.model import Model
from dempt_jax.inference.rows import run_batches
from dempt_jax.inference.table import Plan, Sentence, Table
from dempt_jax.parallel.axes import constrain, parts, replicated
from dempt_jax.parallel.devices import bytes_on_a_device, device_of
from dempt_jax.parallel.mesh import round_up
from dempt_jax.parallel.transfer import place
from dempt_jax.search.beam import STRIDE, Result, Vocabulary
from dempt_jax.search.terms import Term, Terms
from dempt_jax.systems.interface import Tree

# Every size of table is compiled apart, so there are few.
_SLOTS = 128
_FEWEST_HYPOTHESES = 16  # A step takes no less time with fewer.
_CPU_HYPOTHESES = 128
_ACCELERATOR_HYPOTHESES = 512


@dataclass
class Tally:
    """Steps of one row: all that were run, and those that a sentence needed."""

    run: int = 0
    useful: int = 0


def search_examples(
    model: Model, examples: Sequence[Example], config: DecodeConfig, tally: Tally | None = None
) -> Iterator[tuple[Example, Result]]:
    """Each example with its best hypothesis, in the order they finish."""
    if examples:
        sentences = encode_examples(model, examples, config)
        yield from search_sentences(model, sentences, examples, config, tally or Tally())


def search_with_terms(
    model: Model, terms: Mapping[Example, Sequence[Term]], config: DecodeConfig
) -> Iterator[tuple[Example, Result]]:
    """Likewise, with these terms in each hypothesis. Their tokens come on top of the limit."""
    sizes = {e: [(t.times, max(map(len, t[:2]))) for t in own] for e, own in terms.items()}
    extra = {e: sum(count * length for count, length in own) for e, own in sizes.items()}
    count = round_up(max(map(len, terms.values())), 4)
    length = round_up(max(length for own in sizes.values() for _, length in own), 8)
    spaced = is_spaced(model.settings.target_lang)
    letters = _letters(model.tokenizer, model.backbone.architecture.vocab, spaced)

    def guided(example: Example, sentence: Sentence) -> tuple[Example, Sentence]:
        guide = Terms.of(terms[example], letters, config.beam, count, length)
        fixed = model.system.sentence_limits(example) is not None  # The system itself enforces it.
        limit = sentence.limit + (0 if fixed else extra[example] + 4)
        return example, sentence._replace(limit=limit, guide=guide)

    sentences = itertools.starmap(guided, encode_examples(model, list(terms), config))
    roomier = replace(config, length_margin=config.length_margin + max(extra.values()) + 4)
    return search_sentences(model, sentences, list(terms), roomier, Tally())


@functools.lru_cache(maxsize=1)
def _letters(tokenizer: Tokenizer, size: int, spaced: bool) -> Int[np.ndarray, " vocab"]:
    """What each token adds to the word before it. Part of a character may turn out a letter."""
    (word,), letters = tokenizer.encode_sentences(["a"]), np.zeros(size, np.int8)
    start = len(tokenizer.decode(word))
    for token in set(range(min(size, tokenizer.size))) - set(tokenizer.control):
        text = tokenizer.decode([*word, token])[start:]
        letters[token] = leading_letters(text.replace("\ufffd", "a") if spaced else text)
    return letters


def encode_examples(
    model: Model, examples: Sequence[Example], config: DecodeConfig
) -> Iterator[tuple[Example, Sentence]]:
    """Encodes a batch only when its sentences are asked for, so memory stays flat."""
    system = model.system
    for encoded, shape, places in run_batches(model, type(system).encode, examples):
        for row, where in places:
            slots = np.r_[where.source]
            if system.keeps_context:
                slots = np.r_[where.context, shape.context + slots]
            own = _take(model.mesh, encoded, row, np.pad(slots, (0, -len(slots) % _SLOTS), "edge"))
            yield where.example, Sentence(own, len(slots), _limit_of(model, where.example, config))


def search_sentences(
    model: Model,
    sentences: Iterator[tuple[Example, Sentence]],
    examples: Sequence[Example],
    config: DecodeConfig,
    tally: Tally,
    vocabulary: Vocabulary | None = None,
) -> Iterator[tuple[Example, Result]]:
    """Searches the encoded `sentences` of `examples`."""
    lengths = [len(e.source) for e in examples]
    context = np.percentile([e.context_length for e in examples], 90) * model.system.keeps_context
    usual_slots = _likely_slots(config, int(np.percentile(lengths, 90)), int(context))
    if len(examples) * config.beam <= _CPU_HYPOTHESES // 2:
        usual_slots = max(usual_slots, 2 * _SLOTS)  # Short files then share their programs.
    full = config.batch_size or _default_rows(model, config.beam, usual_slots)

    def rows_for(count: int, between: bool = False) -> int:
        """A power of two, or if `between` perhaps three quarters of one."""
        count = max(count, math.ceil(_FEWEST_HYPOTHESES / config.beam))
        rows = 1 << (count - 1).bit_length()
        rows = rows * 3 // 4 if between and count <= rows * 3 // 4 else rows
        return round_up(min(rows, full), parts(model.mesh.shape, "rows"))

    rows = rows_for(len(examples), between=True)
    waiting = list(itertools.islice(sentences, 2 * rows))
    longest = max(_limit_of(model, e, config) for e in examples)
    longest = max(longest, _limit(config, model.settings.text.max_tokens + 32))
    plan = Plan(model.system, model.mesh, config.beam, round_up(longest, 64))
    table = Table(
        model, plan, vocabulary or make_vocabulary(model), waiting[0][1], rows, usual_slots
    )
    owners: list[Example | None] = [None] * rows
    extent = 0
    while waiting or any(owners):
        # The longest go first, so that the last rows to empty are short ones.
        waiting.sort(key=lambda item: item[1].length)
        free = [row for row, owner in enumerate(owners) if owner is None]
        arrivals = [(row, *waiting.pop()) for row in free[: len(waiting)]]
        extent = max([extent, *(plan.system.first_extent(s.length) for _, _, s in arrivals)])
        needed = max(round_up(extent + STRIDE * config.beam, _SLOTS), usual_slots)
        # Some slack before the table narrows again, as each change copies it.
        if needed > table.slots or needed < table.slots >= extent + _SLOTS * 3 // 2:
            table.resize(list(range(table.rows)), needed)
        for row, example, sentence in arrivals:
            table.admit(row, sentence)
            owners[row] = example
        waiting += itertools.islice(sentences, len(arrivals))

        busy = sum(owner is not None for owner in owners)
        if rows_for(busy) < table.rows and not waiting:
            order = sorted(range(table.rows), key=lambda row: owners[row] is None)
            table.resize(order[: rows_for(busy)], table.slots)
            owners = [owners[row] for row in order[: table.rows]]

        status = table.run(config.length_penalty, until=busy - 1)
        extent = int(status.extent.max())
        tally.run += int(status.steps) * table.rows
        for row, owner in enumerate(owners):
            if owner is not None and not status.running[row]:
                tally.useful += int(status.time[row])
                owners[row] = None
                yield owner, jax.tree.map(lambda x, row=row: x[row].copy(), status.best)


def make_vocabulary(model: Model) -> Vocabulary:
    tokenizer, framing = model.tokenizer, model.settings.text.framing
    ends, control = {framing.target_end}, set(tokenizer.control)
    if framing.target_end != tokenizer.eos:
        # A backbone that has not learnt our line break yet ends a line in any of these ways.
        ends |= {tokenizer.eos, *tokenizer.line_breaks}
    if framing.separator is not None:  # Any other line break would close a sentence uncounted.
        control |= set(tokenizer.line_breaks)
    control -= {*framing.target_before, *framing.reopen}  # The system says when these come.
    if model.settings.context.many_to_many:
        control -= {framing.written_separator}
    ids = np.arange(model.backbone.architecture.vocab)
    banned = np.isin(ids, list(control)) | (ids >= tokenizer.size)
    arrays = np.array(framing.target_start, np.int32), np.array(sorted(ends), np.int32), banned
    return Vocabulary(*place(arrays, (replicated(model.mesh),) * 3))


@functools.partial(jax.jit, static_argnames="mesh")
def _take(mesh: Mesh, encoded: Tree, row: Array, slots: Array) -> Tree:
    def take(x: Array) -> Array:
        own = x.at[row, slots].get(mode="clip")[None]
        # It may wait long, and its row is not yet known, so all devices share its slots.
        return constrain(mesh, own, None, "rows", None, "heads")

    return jax.tree.map(take, encoded)


def _limit_of(model: Model, example: Example, config: DecodeConfig) -> int:
    framing, limits = model.settings.text.framing, model.system.sentence_limits(example)
    if limits is None:
        return _limit(config, len(example.source))
    return len(framing.target_before) + sum(n + 1 + len(framing.reopen) for n in limits)


def _limit(config: DecodeConfig, length: int) -> int:
    ratio = 1.0 if config.length_ratio is None else config.length_ratio
    return math.ceil(ratio * length) + config.length_margin


def _likely_slots(config: DecodeConfig, length: int, context: int) -> int:
    """For a source, a translation well within its limit, and where the beams disagree."""
    slots = length + _limit(config, length) // 2 + 12 * (config.beam - 1)
    return round_up(context + min(slots, 2 * length + 16 * config.beam), _SLOTS)


def _default_rows(model: Model, beam: int, slots: int) -> int:
    """Enough to keep the devices busy, and few enough that the table can grow and be copied."""
    a, memory, sizes = model.backbone.architecture, device_of(model.mesh).memory, model.mesh.shape
    hypotheses, room = _CPU_HYPOTHESES, 2 << 30
    if memory:
        held = bytes_on_a_device((model.backbone.weights, model.adapter))
        hypotheses, room = _ACCELERATOR_HYPOTHESES, (memory - held) // 5
    heads = a.kv_heads // parts(sizes, "heads")
    row = slots * 2 * a.layers * heads * a.head_dim * model.backbone.decoder.dtype.itemsize
    return max(min(hypotheses // beam, room // row), 1) * parts(sizes, "rows")
