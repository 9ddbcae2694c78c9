"""Describes the device, and measures its rate on large matrix products."""

import re
import statistics
import time

import jax
import jax.numpy as jnp

from benchmarks.accelerator.job import Failed, Figures, Job
from dempt_jax.parallel.kinds import KINDS

#: How each of the `KINDS` names itself to JAX. An H100 on PCIe has another peak, and no entry.
_NAMES = {
    "l4": r"NVIDIA L4",
    "a100": r"NVIDIA A100.*",
    "h100": r"NVIDIA H100 80GB HBM3",
    "h200": r"NVIDIA H200",
    "v4": r"TPU v4",
    "v5e": r"TPU v5( lite|e)",
    "v5p": r"TPU v5p?",
    "v6e": r"TPU v6( lite|e)",
}


def describe(job: Job) -> Figures:
    """Returns the device's name, and the stated and measured FLOP/s of one device."""
    device = jax.devices()[0]
    figures = {
        "platform": device.platform,
        "kind": device.device_kind,
        "count": jax.device_count(),
        "jax": jax.__version__,
        "peak_flops": stated_peak(device.device_kind),
        "matrix_flops": _matrix_rate(device.platform),
    }
    require_accelerator(job, figures)
    return figures


def require_accelerator(job: Job, figures: Figures | None = None) -> None:
    """Refuses the 7B shape on a CPU, whose memory it would fill."""
    if jax.default_backend() == "cpu" and not job.tiny:
        message = "JAX finds no GPU or TPU. Install the cuda or the tpu extra, or give --tiny."
        raise Failed(message, figures)


def stated_peak(device_kind: str) -> float | None:
    """Returns the maker's figure for dense bfloat16 products in FLOP/s, if it is known."""
    matches = (kind for kind, pattern in _NAMES.items() if re.fullmatch(pattern, device_kind))
    return next((KINDS[kind].flops for kind in matches), None)


def _matrix_rate(platform: str) -> float:
    size, dtype = (1024, jnp.float32) if platform == "cpu" else (8192, jnp.bfloat16)
    matrix, times = jax.random.normal(jax.random.key(0), (size, size), dtype), []
    for _ in range(11):
        started = time.perf_counter()
        (matrix @ matrix).block_until_ready()
        times.append(time.perf_counter() - started)
    return 2 * size**3 / statistics.median(times)
