"""A tiny model of each system, for what must work with them all."""

from tests.support.seq2seq import FROM_SCRATCH, ONE_LAYER, model_of
from tests.support.tiny import adapted

_LLMS = {
    **{name: {"system": name} for name in ("dempt", "mpt", "cmt_pt", "mt_pt", "mt_lora", "msp")},
    "cmt_lora": {"system": "cmt_lora", "lora.rank": 2},
    "merged": {"context.merged": True},
    "lora": {"prompt.lora_rank": 2},
    "target context": {"context.target": True},
    "many-to-many": {"system": "cmt_pt", "context.many_to_many": True, "context.shift": 3},
}
SYSTEMS = [*_LLMS, "transformer", "concat", "mr_transformer", "g_transformer"]

_made = {}


def tiny_model(name, llama, keys):
    if name in _LLMS and name not in _made:
        _made[name] = adapted(llama, _LLMS[name])[0]
    elif name not in _made:
        short = {"decode.length_margin": 4, "system": name}
        _made[name] = model_of(keys | FROM_SCRATCH | ONE_LAYER | short)
    return _made[name]
