"""Loads the native library, and chooses the instruction set that it uses on this CPU."""

import ctypes
import functools
import os
from importlib import resources
from typing import Any

import jax
import numpy as np

from dempt_jax.errors import DemptError, first_line
from dempt_jax.models.kernels.native.attention import Stacks, attend_step
from dempt_jax.models.kernels.native.packed import Packed
from dempt_jax.models.kernels.native.packing import pack
from dempt_jax.reporting import log

#: The fastest comes first.
INSTRUCTION_SETS = "avx512_vnni", "avx2", "neon_dot"
_FILE = "libdempt_kernels.so"
_HANDLERS = "dempt_product", "dempt_attend"


def chosen_instructions() -> str | None:
    """Returns the fastest instruction set that proves to work, or `None` for XLA's own kernels."""
    match os.environ.get("DEMPT_KERNELS") or "native":
        case "native":
            return _fastest()
        case "xla":
            return None
        case other:
            raise DemptError(f"DEMPT_KERNELS is {other!r}. Set it to native or xla.")


@functools.cache
def supported_instructions() -> list[str]:
    """Registers the handlers with XLA, and lists the instruction sets that this CPU has."""
    file = resources.files(__package__) / _FILE
    if not file.is_file():
        raise OSError("they were not built; install a C++ compiler, and then this package again")
    library = ctypes.CDLL(str(file))
    library.dempt_supports.restype = ctypes.c_bool
    # Once the device exists, XLA rejects a handler here, rather than by failing to start.
    jax.devices("cpu")
    for name in _HANDLERS:
        jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(library[name]), platform="cpu")
    return [name for name in INSTRUCTION_SETS if library.dempt_supports(name.encode())]


@functools.cache
def _fastest() -> str | None:
    try:
        if found := next(filter(_works, supported_instructions()), None):
            return found
        reason = "they need AVX2 or Arm's dot product"
    except Exception as error:  # A JAX that rejects the handlers may raise anything.
        reason = first_line(error)
    log.warning(
        f"The native kernels cannot be used ({reason}), so the search is slower, int8 much "
        "slower, and there is no int4."
    )
    return None


def _works(instructions: str) -> bool:
    """Tries each kernel of an instruction set, on a matrix that both formats hold exactly."""
    rng = np.random.default_rng(0)
    matrix = -rng.integers(2, size=(80, 80)).astype(np.float32)
    x = rng.standard_normal((13, 80), np.float32)

    @jax.jit
    def results(x: jax.Array, packings: Any, segment: Stacks) -> list[jax.Array]:
        found = []
        for weights, scales, multiplier in packings:
            packed = Packed(weights[None], scales[None], (80, 80), instructions)
            found += [packed.multiply(x, rounds_inputs=r) * multiplier for r in (False, True)]
            found += [packed.multiply(x * multiplier, transposed=True)]
        return [*found, 100 * attend_step(x[None, :, None], [segment], 0, instructions)[0, :, 0]]

    masses = np.exp(x @ matrix.T)
    mixed = masses / masses.sum(1, keepdims=True) @ matrix
    stack = matrix[None, None, None]
    segment = Stacks(stack.mT, stack, np.ones((1, 1, 80), bool))  # type: ignore
    with jax.default_device(jax.local_devices(backend="cpu")[0]):
        found = results(x, [pack(matrix, bits) for bits in (8, 4)], segment)
    return np.allclose(found, [*[x @ matrix.T, x @ matrix.T, x @ matrix] * 2, 100 * mixed], 0, 0.3)
