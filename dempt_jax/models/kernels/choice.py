"""Chooses the attention kernel for the devices at hand."""

import jax
import jax.numpy as jnp
import numpy as np

from dempt_jax.errors import first_line
from dempt_jax.models.kernels.chunked import chunked_attention
from dempt_jax.models.kernels.fused import cudnn_attention, splash_attention
from dempt_jax.models.kernels.operands import AttentionPattern, Kernel
from dempt_jax.models.shape import ModelShape
from dempt_jax.reporting import log

FUSED: dict[str, Kernel] = {"gpu": cudnn_attention, "tpu": splash_attention}


def choose_kernel(shape: ModelShape, alibi: bool, dtype: jnp.dtype, device: jax.Device) -> Kernel:
    """Returns the accelerator's fused kernel if it proves to work, else the portable one."""
    kernel = FUSED.get(device.platform)
    if kernel is None or dtype != jnp.bfloat16:
        return chunked_attention
    return verified_kernel(kernel, shape, alibi)


def verified_kernel(kernel: Kernel, a: ModelShape, alibi: bool) -> Kernel:
    """Returns `kernel` if its output and gradients match the portable kernel's, else that one.

    Only a trial can tell, because support depends on the chip, the driver and the shape.
    """
    rng = np.random.default_rng(0)
    queries, keys = 144, 208
    shapes = [(2, queries, a.heads, a.head_dim), *[(2, a.kv_heads, keys, a.head_dim)] * 2]
    operands = [jnp.asarray(rng.normal(size=s) * a.head_dim**-0.25, jnp.bfloat16) for s in shapes]
    visible = np.tri(queries, keys, keys - queries, bool) & (rng.random((2, queries, keys)) < 0.7)
    slopes = 0.5 ** np.linspace(1, 8, a.heads, dtype=np.float32) if alibi else None
    pattern = jax.tree.map(jnp.asarray, (visible, np.tile(np.arange(keys), (2, 1)), slopes))

    def results(candidate: Kernel) -> np.ndarray:
        def both(*x: jax.Array) -> list[jax.Array]:
            output, pull = jax.vjp(lambda *x: candidate(*x, AttentionPattern(*pattern)), *x)  # type: ignore
            return [output, *pull(x[0])]

        return np.concatenate([np.float32(x).ravel() for x in jax.jit(both)(*operands)])

    expected = results(chunked_attention)
    try:
        if np.linalg.norm(results(kernel) - expected) < 0.03 * np.linalg.norm(expected):
            return kernel
        reason = "its results are wrong"
    except Exception as error:  # Each library involved raises its own kind of exception.
        reason = first_line(error)
    log.warning(f"Fused attention does not work here ({reason}), so a slower kernel is used.")
    return chunked_attention
