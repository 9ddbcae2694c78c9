"""Chooses the sizes of the mesh's `data`, `fsdp` and `tensor` axes, and lays devices on it."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence

import jax
import numpy as np
from jax.experimental import mesh_utils
from jax.sharding import Mesh

from dempt_jax.config.schema import MeshConfig
from dempt_jax.errors import DemptError
from dempt_jax.parallel.axes import RULES, parts

AXES = ("data", "fsdp", "tensor")

MeshSizes = dict[str, int]

#: The widest `tensor` axis that is preferred. It communicates in every layer, so it should stay
#: within one node. A config may ask for more.
_WIDEST_TENSOR = 8
_AXIS_NAMES = {"width": "width", "heads": "number of key and value heads", "mlp": "MLP width"}


def make_mesh(
    config: MeshConfig,
    dimensions: Mapping[str, int] | None = None,
    rows: int | None = None,
    devices: Sequence[jax.Device] | None = None,
) -> Mesh:
    """Builds a mesh that divides the model's `dimensions`, and if possible a step of `rows`."""
    devices = devices or jax.devices()
    sizes = choose_sizes(config, len(devices), dimensions or {}, rows)
    shape = [sizes[axis] for axis in AXES]
    used = devices[: math.prod(shape)]
    if len(used) < len(devices) and len({device.process_index for device in devices}) > 1:
        raise DemptError(
            f"The mesh takes {len(used)} devices, but with several processes it must take all "
            f"{len(devices)}. Set mesh.data to -1."
        )
    if devices[0].platform == "tpu" and len(used) == jax.device_count() > 1:
        slices = len({getattr(device, "slice_index", 0) for device in used})
        if slices == 1:  # Neighbours on the mesh should be neighbours in the pod.
            grid = mesh_utils.create_device_mesh(shape, used, allow_split_physical_axes=True)
            return Mesh(grid, AXES)
    return Mesh(np.array(used).reshape(shape), AXES)


def inference_mesh(config: MeshConfig, dimensions: Mapping[str, int]) -> Mesh:
    """Gives each host a mesh of its own, and so its own copy of the model, if `config` allows."""
    alone = config.data == -1 and jax.local_device_count() % abs(config.fsdp * config.tensor) == 0
    devices = jax.local_devices() if alone and -1 not in (config.fsdp, config.tensor) else None
    return make_mesh(config, dimensions, devices=devices)


def choose_sizes(
    config: MeshConfig, devices: int, dimensions: Mapping[str, int], rows: int | None = None
) -> MeshSizes:
    """Chooses the size of each axis. The axes whose size is -1 share the devices that are left.

    `tensor` takes only devices that would otherwise have no rows. Then `fsdp` takes all it can.
    """
    given = {axis: size for axis, size in vars(config).items() if size != -1}
    count = math.prod(given.values())
    if count > devices or (devices % count and len(given) < len(AXES)):
        named = " and ".join(f"mesh.{axis} is {n}" for axis, n in given.items() if n > 1)
        problem = f"{named}, which does not divide the {devices} device(s) at hand"
    else:
        candidates = _all_sizes(count if len(given) == len(AXES) else devices)
        candidates = [sizes for sizes in candidates if given.items() <= sizes.items()]
        if valid := [sizes for sizes in candidates if not _misfit(sizes, dimensions)]:
            return min(valid, key=lambda sizes: _cost(sizes, rows))
        problem = _misfit(candidates[0], dimensions)
    raise DemptError(
        f"{problem}. These sizes of data x fsdp x tensor would work: "
        f"{', '.join(map(describe, valid_sizes(devices, dimensions)))}."
    )


def valid_sizes(devices: int, dimensions: Mapping[str, int]) -> list[MeshSizes]:
    """Lists the sizes of every mesh that uses all the devices and divides the model."""
    return [sizes for sizes in _all_sizes(devices) if not _misfit(sizes, dimensions)]


def describe(sizes: Mapping[str, int]) -> str:
    """Formats a mesh's sizes as data x fsdp x tensor, such as `1x4x2`."""
    return "x".join(str(sizes[axis]) for axis in AXES)


def round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple


def _all_sizes(devices: int) -> Iterable[MeshSizes]:
    divisors = [n for n in range(1, devices + 1) if devices % n == 0]
    for tensor, fsdp in itertools.product(divisors, repeat=2):
        if devices % (fsdp * tensor) == 0:
            yield {"data": devices // (fsdp * tensor), "fsdp": fsdp, "tensor": tensor}


def _misfit(sizes: MeshSizes, dimensions: Mapping[str, int]) -> str:
    """Says which of the model's dimensions the mesh does not divide, or returns "" if none."""
    for axis, size in dimensions.items():
        if size % parts(sizes, axis):
            return (
                f"mesh.{RULES[axis][0]} is {parts(sizes, axis)}, which does not divide the "
                f"backbone's {_AXIS_NAMES[axis]}, {size}"
            )
    return ""


def _cost(sizes: MeshSizes, rows: int | None) -> tuple[int, ...]:
    """Ranks a mesh: `tensor` within a node, then few padded rows, small `tensor`, large `fsdp`."""
    padded = round_up(rows, parts(sizes, "rows")) if rows else 0
    return sizes["tensor"] > _WIDEST_TENSOR, padded, sizes["tensor"], -sizes["fsdp"]
