"""The encoder-decoder as systems run it, and its costs."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax.sharding import Mesh

from dempt_jax.config.schema import Config, TransformerConfig
from dempt_jax.models.shape import ModelShape

#: The name under which an adapter holds the weights.
WEIGHTS = "transformer"

_CPU_SLOTS = 8192  # The token slots of one micro-batch on a CPU.


@dataclass(frozen=True, kw_only=True)
class TransformerShape(ModelShape):
    """An encoder-decoder's sizes. Its costs differ because all its weights are trained."""

    config: TransformerConfig

    flops_per_weight = 6

    @classmethod
    def of(cls, config: TransformerConfig) -> Self:
        return cls(
            config=config,
            vocab=config.vocabulary,
            width=config.width,
            layers=config.decoder_layers,
            heads=config.heads,
            kv_heads=config.heads,
            head_dim=config.head_dim,
            mlp_width=config.mlp_width,
            mlp_matrices=2 + config.gated_mlp,
        )

    def cpu_micro_batches(self, rows: int, slots: int) -> int:
        """Chooses few micro-batches, because each adds up a gradient as large as the model."""
        return math.ceil(rows * slots / _CPU_SLOTS)

    def choose_remat(self, tokens: int, itemsize: int, free: int) -> str:
        """Keeps everything if there is room, as drawing dropout masks again is slow."""
        roomy = super().choose_remat(3 * tokens, itemsize, free) == "elementwise"
        return "none" if roomy else super().choose_remat(tokens, itemsize, free)

    def fit(self, config: Config) -> Config:
        data = config.data
        if self.config.positions == "learned":  # Cues may take up to four positions.
            data = replace(data, max_tokens=min(data.max_tokens, self.config.max_positions - 4))
        transformer = self.config.with_training_keys(config.transformer)
        return replace(config, data=data, transformer=transformer)


@jax.tree_util.register_static
@dataclass(frozen=True)
class EncoderDecoder:
    """A `Network` that is trained whole, so its weights are the system's adapter."""

    architecture: TransformerShape
    dtype: jnp.dtype
    mesh: Mesh | None = None
    remat: str = "none"
    #: The instruction set of the native kernels, if they are used.
    instructions: str | None = None
    #: The bits of a weight once the matrices are packed for those.
    bits: int = 32

    quantizable = False

    @property
    def cache_dtype(self) -> jnp.dtype:
        return self.dtype

    def configured(self, **options: Any) -> Self:
        return replace(self, **options)
