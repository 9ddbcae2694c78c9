"""T5 and MADLAD-400 as starting points: their shape, their tensors' names and their cues."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dempt_jax.config.schema import TransformerConfig
from dempt_jax.config.templates import NAMES
from dempt_jax.errors import DemptError
from dempt_jax.text.framing import Framing
from dempt_jax.text.languages import Languages, bare_language, closest_code, language_name
from dempt_jax.text.tokenizer import HubTokenizer, Tokens

MODEL_TYPE = "t5"
#: It parts the sentences of a window. T5 learned to write it in pretraining.
SENTINEL = "<extra_id_0>"

_TAG = re.compile(r"<2([a-z]{2,3}(?:[_-]\w+)*)>")
_PREFIX = "translate {source_lang} to {target_lang}: {source}"
#: For each `feed_forward_proj`: the activation, and whether the MLP is gated.
_MLPS: dict[str, tuple[Any, bool]] = {
    "relu": ("relu", False),
    "gated-relu": ("relu", True),
    "gated-gelu": ("gelu_tanh", True),
    "gated-silu": ("silu", True),
}
_MATRICES = {"q_proj": "q", "k_proj": "k", "v_proj": "v", "out_proj": "o"}


def read_config(config: Mapping[str, Any], name: str) -> TransformerConfig:
    if (mlp := config.get("feed_forward_proj", "relu")) not in _MLPS:
        raise DemptError(f"{name} uses the feed_forward_proj {mlp!r}, which is not supported.")
    return TransformerConfig(
        style="t5",
        norm="pre",
        positions="relative",
        scale_embedding=False,
        vocabulary=config["vocab_size"],
        width=config["d_model"],
        heads=config["num_heads"],
        head_width=config["d_kv"],
        mlp_width=config["d_ff"],
        encoder_layers=config["num_layers"],
        decoder_layers=config.get("num_decoder_layers") or config["num_layers"],
        buckets=config.get("relative_attention_num_buckets", 32),
        max_distance=config.get("relative_attention_max_distance", 128),
        activation=_MLPS[mlp][0],
        gated_mlp=_MLPS[mlp][1],
        # Transformers 5 saves every T5 as tied, and tells the two forms apart by the first key.
        tied=config.get("scale_decoder_outputs", config.get("tie_word_embeddings", True)),
    )


def tensor_name(path: str, config: TransformerConfig) -> str:
    """Returns the checkpoint's name for a parameter, such as `encoder.layers_0.fc1.kernel`."""
    match path.split("."):
        case [stack, "bias_table"]:
            return f"{stack}.block.0.layer.0.SelfAttention.relative_attention_bias.weight"
        case [stack, "layer_norm", _]:
            return f"{stack}.final_layer_norm.weight"
        case [stack, layer, module, *inner, _]:
            mlp = 1 + (stack == "decoder")
            matrix = _MATRICES[inner[0]] if inner else ""
            names = {
                "self_attn": f"0.SelfAttention.{matrix}",
                "self_attn_layer_norm": "0.layer_norm",
                "encoder_attn": f"1.EncDecAttention.{matrix}",
                "encoder_attn_layer_norm": "1.layer_norm",
                "fc1": f"{mlp}.DenseReluDense.{'wi_0' if config.gated_mlp else 'wi'}",
                "fc_linear": f"{mlp}.DenseReluDense.wi_1",
                "fc2": f"{mlp}.DenseReluDense.wo",
                "final_layer_norm": f"{mlp}.layer_norm",
            }
            return f"{stack}.block.{layer.removeprefix('layers_')}.layer.{names[module]}.weight"
    return f"{path}.weight"


def load_tokenizer(folder: Path) -> HubTokenizer:
    """Reads a checkpoint's tokeniser. Its start token is the decoder's, and no text gives a tag."""
    start = json.loads((folder / "config.json").read_bytes()).get("decoder_start_token_id") or 0
    return HubTokenizer.load(folder).with_control(_TAG, bos=start)


def t5_framing(tokenizer: HubTokenizer, languages: Languages, template: str) -> Framing:
    """Opens the source with a template's text, else a language's tag, else T5's task prefix."""
    spelt = tokenizer.control_spellings().items()
    tags = {found[1]: token for text, token in spelt if (found := _TAG.fullmatch(text))}
    if template in NAMES and tags:
        if (code := closest_code(languages[1], tags)) is None:
            raise DemptError(f"This model has no tag for the language {languages[1]}.")
        before: Tokens = (*tokenizer.space, tags[code])
        return Framing(tokenizer.bos, tokenizer.eos, (), before, (tokenizer.eos,))
    text = _PREFIX if template in NAMES else template
    for key, code in zip(("{source_lang}", "{target_lang}"), languages, strict=True):
        text = text.replace(key, language_name(bare_language(code)))
    before, after = tokenizer.encode_sentences([part.strip() for part in text.split("{source}")])
    return Framing(tokenizer.bos, tokenizer.eos, (), before, (*after, tokenizer.eos))


def check_task(folder: Path, languages: Languages) -> None:
    """Refuses other pairs than those that a checkpoint lists, if it lists any."""
    tasks = json.loads((folder / "config.json").read_bytes()).get("task_specific_params") or {}
    pairs = [task.removeprefix("translation_") for task in tasks if task.startswith("translation_")]
    if pairs and "_to_".join(map(bare_language, languages)) not in pairs:
        raise DemptError(
            f"This model was trained to translate {', '.join(pairs).replace('_', ' ')}. For "
            "another pair, train it. If it knows the pair under another prefix, give "
            "--template 'PREFIX {source}'."
        )
