"""The parts of the check, in the order in which they start."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from dempt_jax.config.system_names import BUILT_IN

#: The seconds for all parts together. With start and cleanup, the command stays under 9 minutes.
TOTAL_SECONDS = 525


@dataclass(frozen=True)
class Part:
    """One process of the check."""

    name: str
    #: The function that runs it, as `module:function`, and its keyword arguments.
    entry: str
    seconds: float
    options: Mapping[str, Any] = field(default_factory=dict)
    #: An earlier part whose files it reads.
    needs: str | None = None
    #: Whether it measures speed, and so runs last, with the device to itself.
    timed: bool = False
    #: Whether it is PyTorch's, which may have an interpreter of its own.
    peer: bool = False
    environment: Mapping[str, str] = field(default_factory=dict)


def _entry(name: str) -> str:
    return f"{__package__}.{name}"


DEVICE = Part("device", _entry("device:describe"), 30)

PARTS = (
    DEVICE,
    Part("workload", _entry("speed:prepare"), 120),
    Part("reference", _entry("precision:reference"), 60, environment={"JAX_PLATFORMS": "cpu"}),
    Part("attention", _entry("attention:check"), 60),
    *(Part(name, _entry("systems:check"), 120, {"system": name}) for name in BUILT_IN),
    *(
        Part(dtype, _entry("precision:check"), 90, {"dtype": dtype}, needs="reference")
        for dtype in ("float32", "bfloat16", "int8")
    ),
    Part("train", _entry("speed:train"), 100, needs="workload", timed=True),
    Part("decode", _entry("speed:decode"), 120, needs="workload", timed=True),
    Part("torch-train", _entry("peer:train"), 45, needs="workload", timed=True, peer=True),
    Part("torch-decode", _entry("peer:decode"), 60, needs="workload", timed=True, peer=True),
)


def select(names: Collection[str]) -> list[Part]:
    """Returns the named parts, with `device` and with those that they need."""
    wanted = {DEVICE.name, *names, *(part.needs for part in PARTS if part.name in names)}
    return [part for part in PARTS if part.name in wanted]
