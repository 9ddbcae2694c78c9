"""Divides a training step among devices and micro-batches, for `train` and for `plan`."""

import contextlib
import math
from collections.abc import Sequence
from dataclasses import dataclass

from jax.sharding import Mesh

from dempt_jax.config.schema import Config
from dempt_jax.data.batch import Batch
from dempt_jax.data.packing import Row, Shape
from dempt_jax.models.shape import ModelShape
from dempt_jax.models.source import Network
from dempt_jax.parallel import devices
from dempt_jax.parallel.axes import parts
from dempt_jax.parallel.kinds import Device
from dempt_jax.parallel.mesh import describe, make_mesh, valid_sizes
from dempt_jax.parallel.transfer import place_rows
from dempt_jax.reporting import log
from dempt_jax.systems import SYSTEMS

#: A CPU's memory is shared with other programs. Training counts on this much, and on this much
#: at most beside the weights.
_CPU_MEMORY, _CPU_FREE = 10 << 30, 6 << 30


@dataclass(frozen=True)
class StepLayout:
    """How a step is divided. The division only adds empty rows, and so changes no result."""

    mesh: Mesh
    shape: Shape
    micro_batches: int
    #: The rows that a device has in one micro-batch.
    own_rows: int
    #: The network without its weights, and the rematerialisation policy that it runs with.
    network: Network
    remat: str

    def arrays(self, rows: Sequence[Row], noise: int = 0) -> Batch:
        """Puts the rows on the devices, as arrays `[micro_batches, rows, slots]`."""
        count = self.own_rows * parts(self.mesh.shape, "rows")
        return place_rows(self.mesh, rows, self.shape, self.micro_batches, count, noise=noise)

    def explain_out_of_memory(self) -> contextlib.AbstractContextManager[None]:
        advice = f"{self.advice()} `dempt plan` shows the effect of each."
        return devices.explain_out_of_memory(advice)

    def advice(self) -> str:
        """Lists the ways to need less memory, the cheapest first."""
        sizes, cures = self.mesh.shape, []
        meshes = valid_sizes(self.mesh.size, self.network.architecture.dimensions)
        widest = max(meshes, key=lambda m: (-m["data"], m["tensor"] == sizes["tensor"], m["fsdp"]))
        if widest["data"] < sizes["data"]:
            keys = " ".join(f"mesh.{axis}={size}" for axis, size in widest.items())
            cures.append(f"split the weights further, with {keys}")
        if self.own_rows > 1:
            cures.append(f"set train.accumulation={self.micro_batches * self.own_rows}")
        if self.remat != "full":
            cures.append("set train.remat=full")
        if self.network.quantizable:
            cures.append("set backbone.dtype=int8")
        cures += ["lower context.tokens or data.max_tokens", "use more devices"]
        return f"To need less: {'; '.join(cures[:-1])}; or {cures[-1]}."


def choose_layout(
    config: Config, architecture: ModelShape, device: Device | None, shape: Shape, rows: int
) -> StepLayout:
    """Lays out a step of `rows` rows on the devices at hand, which may pose as `device`s."""
    mesh = make_mesh(config.mesh, architecture.dimensions, rows)
    device = device or devices.device_of(mesh)
    shares = parts(mesh.shape, "rows")
    if rows < shares:
        log.warning(
            f"A batch has {rows} row(s), so on the mesh {describe(mesh.shape)} some devices idle. "
            f"train.batch_tokens={shares * sum(shape)} would use them all, and mesh.tensor=-1 "
            "as many as it can."
        )
    per_device = math.ceil(rows / shares)
    on_cpu = device.platform == "cpu"
    automatic = architecture.cpu_micro_batches(per_device, sum(shape)) if on_cpu else 1
    micro_batches = min(config.train.accumulation or automatic, per_device)
    own_rows = math.ceil(per_device / micro_batches)

    source = SYSTEMS[config.system].source
    network = source.abstract(architecture, config.backbone.dtype, mesh, device.platform)
    remat: str = config.train.remat
    if remat == "auto":
        weights = devices.bytes_on_a_device(network)
        free = device.memory - weights if device.memory else min(_CPU_FREE, _CPU_MEMORY - weights)
        remat = architecture.choose_remat(own_rows * sum(shape), network.dtype.itemsize, free)
    return StepLayout(mesh, shape, micro_batches, own_rows, network.configured(remat=remat), remat)
