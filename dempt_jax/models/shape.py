"""A model's sizes, and the costs in time and memory that follow from them."""

from dataclasses import dataclass
from typing import ClassVar

from dempt_jax.config.schema import Config
from dempt_jax.data.packing import Shape
from dempt_jax.data.shapes import RowCosts


@dataclass(frozen=True, kw_only=True)
class ModelShape:
    """The sizes of a Transformer's decoder. The costs here are those of a frozen model."""

    vocab: int
    width: int
    layers: int
    heads: int
    kv_heads: int
    head_dim: int
    mlp_width: int
    #: The number of matrices in the MLP, which is 3 if it is gated.
    mlp_matrices: int = 2

    #: FLOPs in training for one weight and one token: forward, and backward to the input.
    flops_per_weight: ClassVar[int] = 4

    @property
    def layer_weights(self) -> int:
        """The number of entries in one layer's matrices."""
        attention = 2 * (self.heads + self.kv_heads) * self.head_dim
        return self.width * (attention + self.mlp_matrices * self.mlp_width)

    @property
    def dimensions(self) -> dict[str, int]:
        """The sizes of the logical axes that a mesh must divide."""
        return {"width": self.width, "heads": self.kv_heads, "mlp": self.mlp_width}

    @property
    def row_costs(self) -> RowCosts:
        """The cost of attention and of the LM head, relative to a token's pass through the layers.

        It counts training FLOPs, with attention running at two thirds of a large product's rate.
        The costs decide how rows are packed, so a change here changes the batches of resumed runs.
        """
        token = 4 * self.layers * self.layer_weights
        pair, label = 21 * self.layers * self.heads * self.head_dim, 12 * self.vocab * self.width
        return RowCosts(pair / token, label / token)

    def training_flops(self, row: Shape, lm_heads: int) -> int:
        """Counts the FLOPs of one row's matrix products, with `lm_heads` LM heads for a label."""
        head = lm_heads * self.vocab * self.width * row.target
        return self.flops_per_weight * (self.layers * self.layer_weights * sum(row) + head)

    def cpu_micro_batches(self, rows: int, slots: int) -> int:
        """Chooses the number of micro-batches on a CPU, which is one for each row.

        A row already keeps a CPU busy, and small activations stay in its cache.
        """
        return rows

    def choose_remat(self, tokens: int, itemsize: int, free: int) -> str:
        """Picks the fastest policy whose activations take at most half of the `free` bytes."""
        attention = (self.heads + 2 * self.kv_heads) * self.head_dim
        kept = {
            "elementwise": 2 * self.width + 2 * attention + 2 * self.mlp_width,
            "products": self.width + attention,
        }
        fitting = (p for p, n in kept.items() if n * self.layers * tokens * itemsize <= free / 2)
        return next(fitting, "full")

    def fit(self, config: Config) -> Config:
        """Sets the config keys that the model's shape dictates."""
        return config
