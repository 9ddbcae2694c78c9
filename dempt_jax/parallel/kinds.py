"""The memory and speed of accelerators, as their makers state them. This imports no JAX."""

from typing import NamedTuple


class Device(NamedTuple):
    """What planning needs to know of a device."""

    platform: str
    #: The bytes that JAX may use; `None` where that is not known, as on a CPU.
    memory: int | None
    #: The peak FLOP/s of dense bfloat16 products, if it is known.
    flops: float | None = None


def _gpu(gigabytes: int, teraflops: int) -> Device:
    return Device("gpu", gigabytes * 750_000_000, teraflops * 1e12)  # JAX takes three quarters.


def _tpu(gigabytes: int, teraflops: int) -> Device:
    return Device("tpu", gigabytes * 1_000_000_000, teraflops * 1e12)


KINDS = {
    "l4": _gpu(24, 121),
    "a100-40gb": _gpu(40, 312),
    "a100": _gpu(80, 312),
    "h100": _gpu(80, 989),
    "h200": _gpu(141, 989),
    "v4": _tpu(32, 275),
    "v5e": _tpu(16, 197),
    "v5p": _tpu(95, 459),
    "v6e": _tpu(32, 918),
}
