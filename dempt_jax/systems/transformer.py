"""The sentence-level Transformer (Vaswani et al. 2017)."""

from dempt_jax.models.seq2seq.source import Seq2Seq
from dempt_jax.systems.common.seq2seq import Seq2SeqSystem
from dempt_jax.systems.interface import Definition

DEFINITION = Definition(
    source=Seq2Seq,
    build=Seq2SeqSystem.of,
    fixed_context={"tokens": 0, "policy": "sliding"},
    sections=("transformer",),
)
