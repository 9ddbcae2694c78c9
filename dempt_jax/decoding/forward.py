"""Runs a system's scoring or encoding over examples, in packed batches."""

import functools
from collections.abc import Callable, Iterator, Sequence

import jax

from dempt_jax.artifacts.model import Model
from dempt_jax.data.batch import Placement, placements
from dempt_jax.data.examples import Example, measure
from dempt_jax.data.packing import Shape, pack
from dempt_jax.data.shapes import inference_shape
from dempt_jax.models.precision import in_network_precision
from dempt_jax.models.source import Tree
from dempt_jax.parallel.axes import parts
from dempt_jax.parallel.transfer import place_rows

_CPU_SLOTS = 1024
_ACCELERATOR_SLOTS = 4096


@functools.partial(jax.jit, static_argnums=(0, 1))
@in_network_precision
def _call(method: Callable[..., Tree], owner: object, *arguments: Tree) -> Tree:
    return method(owner, *arguments)


def run_batches(
    model: Model, method: Callable[..., Tree], owner: object, examples: Sequence[Example]
) -> Iterator[tuple[Tree, Shape, list[tuple[int, Placement]]]]:
    """Packs the examples, and calls `method(owner, network, adapter, batch)` on each batch.

    It yields each result with the rows' shape, and with the row and slots of each example. The
    method comes unbound, because equal owners then share one compiled program.
    """
    costs, builder = model.network.architecture.row_costs, model.example_builder
    shape = inference_shape(measure(examples), costs, builder.context, builder.grouping)
    rows = pack(examples, shape)
    slots = _CPU_SLOTS if jax.default_backend() == "cpu" else _ACCELERATOR_SLOTS
    count = parts(model.mesh.shape, "rows") * max(1, slots // sum(shape))
    for start in range(0, len(rows), count):
        members = rows[start : start + count]
        batch = place_rows(model.mesh, members, shape, count)
        places = [(r, place) for r, row in enumerate(members) for place in placements(row)]
        yield _call(method, owner, model.network, model.adapter, batch), shape, places
