"""The systems of the papers, one to a file. `interface.py` says what each provides.

As in the DeMPT paper, an example has three parts. C is the context: earlier sentences of the same
document. S is the source: the sentence to translate. T is the target: its translation. In a
many-to-many system, S and T each hold a window of several sentences.
"""

from dempt_jax.systems import (
    cmt_pt,
    concat,
    dempt,
    g_transformer,
    mpt,
    mr_transformer,
    msp,
    mt_lora,
    mt_pt,
    transformer,
)

SYSTEMS = {
    "dempt": dempt.DEFINITION,
    "mpt": mpt.DEFINITION,
    "mt_pt": mt_pt.DEFINITION,
    "cmt_pt": cmt_pt.DEFINITION,
    "mt_lora": mt_lora.DEFINITION,
    "msp": msp.DEFINITION,
    "transformer": transformer.DEFINITION,
    "concat": concat.DEFINITION,
    "mr_transformer": mr_transformer.DEFINITION,
    "g_transformer": g_transformer.DEFINITION,
}
