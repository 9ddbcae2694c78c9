"""Runs a system's scoring or encoding over examples, in packed batches."""

import functools
from collections.abc import Callable, Iterator, Sequence

import jax

from dempt_jax.artifacts.model import Model
from dempt_jax.data.batch import Placement, placements, used_slots
from dempt_jax.data.examples import Example, measure
from dempt_jax.data.packing import Shape, pack
from dempt_jax.data.shapes import (
    choose_trims,
    default_shape,
    first_fit,
    inference_shape,
    standard_trims,
)
from dempt_jax.models.precision import in_network_precision
from dempt_jax.models.source import Tree
from dempt_jax.parallel.axes import parts
from dempt_jax.parallel.transfer import place_rows

_ACCELERATOR_SLOTS = 4096
_TRIM_PRICE = 1000  # Loading a compiled program takes about as long as running this many slots.


@functools.partial(jax.jit, static_argnums=(0, 1))
@in_network_precision
def _call(method: Callable[..., Tree], owner: object, *arguments: Tree) -> Tree:
    return method(owner, *arguments)


def run(model: Model, method: Callable[..., Tree], owner: object, *arguments: Tree) -> Tree:
    """Calls the compiled `method(owner, network, adapter, *arguments)`."""
    return _call(method, owner, model.network, model.adapter, *arguments)


def run_batches(
    model: Model,
    method: Callable[..., Tree],
    owner: object,
    examples: Sequence[Example],
    compiled: Sequence[Shape] = (),
) -> Iterator[tuple[Tree, Shape, list[tuple[int, Placement]]]]:
    """Packs the examples, and calls `method(owner, network, adapter, batch)` on each batch.

    It yields each result with the batch's shape, and with the row and slots of each example. The
    method comes unbound, because equal owners then share one compiled program. If shapes are
    `compiled` already, narrowest first, it uses only those.
    """
    costs, builder = model.network.architecture.row_costs, model.example_builder
    if compiled:
        shape = compiled[-1]
    else:
        shape = inference_shape(measure(examples), costs, builder.context, builder.grouping)
    rows = pack(examples, shape)
    count = _rows_in_a_batch(model, shape)
    batches = [list(rows[start : start + count]) for start in range(0, len(rows), count)]
    used = [*map(used_slots, batches)]
    trims = compiled or choose_trims(used, standard_trims(shape), costs, _TRIM_PRICE / count)
    for members, needed in zip(batches, used, strict=True):
        trim = first_fit(needed, trims)
        batch = place_rows(model.mesh, members, trim, count)
        places = [(r, place) for r, row in enumerate(members) for place in placements(row)]
        yield run(model, method, owner, batch), trim, places


def usual_shapes(model: Model) -> list[Shape]:
    """Returns the shapes that `run_batches` uses on usual text without targets, narrowest first."""
    builder = model.example_builder
    return standard_trims(default_shape(builder.context, builder.grouping)._replace(target=0))


def run_empty_batches(
    model: Model, method: Callable[..., Tree], owner: object, shapes: Sequence[Shape]
) -> Iterator[Tree]:
    """Compiles `method` for each of these shapes, as `run_batches` would call it."""
    for shape in shapes:
        batch = place_rows(model.mesh, [], shape, _rows_in_a_batch(model, shapes[-1]))
        yield run(model, method, owner, batch)


def _rows_in_a_batch(model: Model, shape: Shape) -> int:
    """One row keeps a CPU busy. An accelerator needs several."""
    each = 1 if jax.default_backend() == "cpu" else max(1, _ACCELERATOR_SLOTS // sum(shape))
    return parts(model.mesh.shape, "rows") * each
