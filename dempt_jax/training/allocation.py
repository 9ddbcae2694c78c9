"""Keeps a CPU's working memory from one step to the next.

XLA allocates a step's activations as one block, which the C library would hand back to the system
after every step. In a virtual machine, getting its pages again can take seconds. This changes the
whole process, so only a command may ask for it.
"""

import ctypes
import platform

_TRIM_THRESHOLD, _MMAP_MAX = -1, -4  # From glibc's malloc.h.


def keep_step_memory() -> None:
    """Makes this process keep freed memory if it trains on a CPU. Call it before JAX computes."""
    import jax

    # Only the main thread's heap can hold so large a block.
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    if jax.default_backend() == "cpu":
        keep_freed_memory()


def keep_freed_memory() -> None:
    """Tells glibc never to return freed memory to the system."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_MMAP_MAX, 0)
        mallopt(_TRIM_THRESHOLD, -1)
