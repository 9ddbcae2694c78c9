"""Runs a kernel on each device's own rows and heads. XLA cannot partition a fused one."""

import jax
from jax.sharding import Mesh

from dempt_jax.models.kernels.operands import AttentionPattern, Kernel, Keys, Queries
from dempt_jax.parallel.axes import Axis, sharding


def sharded_kernel(kernel: Kernel, mesh: Mesh | None) -> Kernel:
    """Wraps the kernel in `shard_map`, if the mesh has several devices."""
    if mesh is None or mesh.size == 1:
        return kernel

    def spec(x: jax.Array | None, *axes: Axis) -> jax.P | None:
        return None if x is None else sharding(mesh, x.shape, *axes).spec

    def attend(query: Queries, key: Keys, value: Keys, pattern: AttentionPattern) -> Queries:
        queries, keys = spec(query, "rows", None, "heads"), spec(key, "rows", "heads")
        rows = spec(pattern.visible, "rows")
        slopes, cap = spec(pattern.slopes, "heads"), None if pattern.cap is None else jax.P()
        patterns = AttentionPattern(rows, rows, slopes, cap)  # type: ignore
        inputs = queries, keys, keys, patterns
        each = jax.shard_map(kernel, mesh=mesh, in_specs=inputs, out_specs=queries, check_vma=False)
        return each(query, key, value, pattern)

    return attend
