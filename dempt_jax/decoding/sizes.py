"""Chooses the size of a search table. Each size is compiled apart, so there are few."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import jax
import numpy as np

from dempt_jax.artifacts.model import Model
from dempt_jax.config.schema import DecodeConfig
from dempt_jax.data.examples import Example
from dempt_jax.parallel.axes import parts
from dempt_jax.parallel.devices import bytes_on_a_device, device_of
from dempt_jax.parallel.mesh import round_up

#: KV slots come in multiples of this.
SLOTS = 128
_FEWEST_HYPOTHESES = 16  # Shrinking further saves less time than compiling takes.
_SHORT_INPUT = 16  # In sentences.
_CPU_HYPOTHESES = 64
_CPU_TABLE_BYTES = 448 << 20  # Resizing takes as much again.
_ACCELERATOR_HYPOTHESES = 512
#: An accelerator stands still while the host refills rows, so it lets several end first.
_ACCELERATOR_IDLE_SHARE = 1 / 8


@dataclass(frozen=True)
class Bounds:
    """The bounds within which a table grows and shrinks."""

    fewest_rows: int
    most_rows: int
    #: The devices share the rows equally, so their number is a multiple of this.
    shards: int
    fewest_slots: int
    #: The share of the rows that must end before the search returns to the host.
    idle_share: float

    @classmethod
    def suited_to(cls, model: Model, config: DecodeConfig, examples: Sequence[Example]) -> "Bounds":
        """Takes the `examples` as typical of all that will come."""
        lengths = [(e.context_length, len(e.source)) for e in examples]
        context, source = np.percentile(lengths, 90, axis=0).astype(int).tolist()
        context *= model.stepper.keeps_context
        # Estimates the slots a sentence needs: its source, a typical output, and diverging beams.
        slots = source + length_limit(config, source) // 2 + 12 * (config.beam - 1)
        slots = round_up(context + min(slots, 2 * source + 16 * config.beam), SLOTS)
        if len(examples) <= _SHORT_INPUT:
            slots = max(slots, 2 * SLOTS)  # Short inputs then share their compiled programs.
        # Pruned rows run about half of their beams.
        halved = config.prune is not None and model.stepper.uses_lanes and config.beam > 1
        beam = config.beam * 2 / 3 if halved else config.beam
        most_rows = config.batch_size or _default_rows(model, beam, slots)
        fewest_rows = math.ceil(_FEWEST_HYPOTHESES / config.beam)
        idle_share = 0.0 if jax.default_backend() == "cpu" else _ACCELERATOR_IDLE_SHARE
        return cls(fewest_rows, most_rows, parts(model.mesh.shape, "rows"), slots, idle_share)

    def endings(self, rows: int) -> int:
        """Returns how many sentences must end before their rows are refilled."""
        return max(int(rows * self.idle_share), 1)

    def rows_for(self, sentences: int, now: int, idle: bool = False) -> int:
        """Rounds up to a power of two. A new table, with no rows `now`, may get 3/4 of one.

        One sentence that finds the table `idle` runs alone, for the shortest wait.
        """
        if sentences == 1 and idle:
            return self.shards
        count = max(sentences, self.fewest_rows)
        rows = 1 << (count - 1).bit_length()
        rows = rows * 3 // 4 if not now and count <= rows * 3 // 4 else rows
        rows = round_up(min(rows, self.most_rows), self.shards)
        return min(rows, now) if sentences <= now else rows

    def slots_for(self, needed: int, now: int) -> int:
        """Shrinks only when well below `now`, as each change copies the table."""
        slots = max(round_up(needed, SLOTS), self.fewest_slots)
        return slots if slots > now or needed + SLOTS * 3 // 2 <= now else now


def length_limit(config: DecodeConfig, source_length: int) -> int:
    """Returns the most tokens that a translation may have, its end token included."""
    ratio = 1.0 if config.length_ratio is None else config.length_ratio
    return math.ceil(ratio * source_length) + config.length_margin


def _default_rows(model: Model, beam: float, slots: int) -> int:
    """Picks enough rows to keep the devices busy, while leaving room to copy the table."""
    a, memory, sizes = model.network.architecture, device_of(model.mesh).memory, model.mesh.shape
    hypotheses, room = _CPU_HYPOTHESES, _CPU_TABLE_BYTES
    if memory:
        held = bytes_on_a_device((model.network, model.adapter))
        hypotheses, room = _ACCELERATOR_HYPOTHESES, (memory - held) // 5
    heads = a.kv_heads // parts(sizes, "heads")
    row = slots * 2 * a.layers * heads * a.head_dim * model.network.cache_dtype.itemsize
    return max(min(round(hypotheses / beam), room // row), 1) * parts(sizes, "rows")
