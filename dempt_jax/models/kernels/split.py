"""Runs a kernel on each device's own rows and heads. XLA cannot partition a fused one."""

from dataclasses import dataclass

import jax
from jax.sharding import Mesh

from dempt_jax.models.kernels.operands import AttentionPattern, Kernel, Keys, Queries
from dempt_jax.parallel.axes import Axis, sharding


@dataclass(frozen=True)
class ShardedKernel:
    """A `Kernel`."""

    kernel: Kernel
    mesh: Mesh

    def __call__(
        self, query: Queries, key: Keys, value: Keys, pattern: AttentionPattern
    ) -> Queries:
        def spec(x: jax.Array | None, *axes: Axis) -> jax.P | None:
            return None if x is None else sharding(self.mesh, x.shape, *axes).spec

        queries, keys = spec(query, "rows", None, "heads"), spec(key, "rows", "heads")
        rows = spec(pattern.visible, "rows")
        patterns = AttentionPattern(rows, rows, spec(pattern.slopes, "heads"))  # type: ignore
        each = jax.shard_map(
            self.kernel,
            mesh=self.mesh,
            in_specs=(queries, keys, keys, patterns),
            out_specs=queries,
            check_vma=False,
        )
        return each(query, key, value, pattern)
