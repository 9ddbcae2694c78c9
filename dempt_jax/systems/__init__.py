"""The systems of the papers, one to a file. `interface.py` says what each provides."""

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
