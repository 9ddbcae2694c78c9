"""Loads the native library, and chooses the instruction set that it uses on this CPU."""

import ctypes
import functools
import os
from importlib import resources

import jax
import numpy as np
from jax.sharding import Mesh

from dempt_jax.errors import DemptError, first_line
from dempt_jax.models.kernels.native.packed import Packed, with_wide_inputs
from dempt_jax.models.kernels.native.packing import pack
from dempt_jax.models.kernels.native.sequence_attention import NativeAttention
from dempt_jax.models.kernels.native.step_attention import Stacks, attend_step
from dempt_jax.models.kernels.operands import AttentionPattern
from dempt_jax.reporting import log

#: The fastest comes first.
INSTRUCTION_SETS = "avx512_vnni", "avx2", "neon_dot"
_FILE = "libdempt_kernels.so"
_HANDLERS = "dempt_product", "dempt_attend_step", "dempt_attend", "dempt_attend_backward"


def chosen_instructions(mesh: Mesh | None = None, platform: str | None = None) -> str | None:
    """Returns the fastest instruction set that proves to work, or `None` for XLA's own kernels.

    Those serve on anything but a single CPU device.
    """
    if (platform or jax.default_backend()) != "cpu" or (mesh and mesh.size > 1):
        return None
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
        reason = "their results are wrong"
        if not supported_instructions():
            reason = "they need AVX2 or Arm's dot product"
    except Exception as error:  # A JAX that rejects the handlers may raise anything.
        reason = first_line(error)
    log.warning(
        f"The native kernels cannot be used ({reason}), so models run at a fraction of "
        "their speed, and there is no int4."
    )
    return None


def _works(instructions: str) -> bool:
    """Tries an instruction set's kernels on a small problem, allowing for what rounding costs."""
    rng = np.random.default_rng(0)
    matrix = rng.choice(np.array([-1, 0.5, 0.5], np.float32), (80, 80))  # int4 holds these.
    x = rng.standard_normal((13, 80), np.float32)
    masses = np.exp(x @ matrix.T)
    mixed = masses / masses.sum(1, keepdims=True) @ matrix

    @jax.jit
    def results(x: jax.Array, matrix: jax.Array, stacks: list[Packed]) -> list[jax.Array]:
        query, keys, visible = x[None, :, None], matrix[None, None], np.ones((1, 13, 80), bool)
        segment = Stacks(keys.mT[None], keys[None], visible)  # type: ignore
        pattern = AttentionPattern(visible, None, None)  # type: ignore
        attended = [
            attend_step(query, [segment], 0, instructions),
            NativeAttention(instructions)(query, keys, keys, pattern),
        ]
        products = [stack.multiply(x, 0, back) for stack in stacks for back in (False, True)]
        return products + [result[0, :, 0] for result in attended]

    with jax.default_device(jax.local_devices(backend="cpu")[0]):
        stacks = [Packed.of(pack(matrix, bits), (80, 80), instructions) for bits in (32, 16, 8, 4)]
        stacks.append(with_wide_inputs(stacks[2]))
        found = results(x, matrix, stacks)
    expected = [x @ matrix.T, x @ matrix] * len(stacks) + [mixed] * 2
    errors = np.abs(np.subtract(found, expected)).max((1, 2))
    return all(errors < 0.1 * np.std(expected, (1, 2)))
