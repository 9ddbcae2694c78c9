"""mBART, Marian, NLLB and T5 as starting points: their shapes and their weights."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from dempt_jax.config.schema import TransformerConfig
from dempt_jax.errors import DemptError
from dempt_jax.models.hub import Snapshot
from dempt_jax.models.seq2seq import t5
from dempt_jax.models.seq2seq.model import Transformer
from dempt_jax.models.seq2seq.network import TransformerShape
from dempt_jax.models.source import Tree
from dempt_jax.models.tensors import list_tensors

_EMBEDDINGS = "shared.weight", "encoder.embed_tokens.weight", "decoder.embed_tokens.weight"
_ACTIVATIONS: dict[str, Any] = {"relu": "relu", "gelu": "gelu", "swish": "silu", "silu": "silu"}
#: What sets each `model_type` apart. NLLB's is `m2m_100`.
_BARTS = {
    "mbart": TransformerConfig(
        norm="pre",
        positions="learned",
        embedding_norm=True,
        logit_bias=True,
        scale_embedding=False,
        activation="gelu",
    ),
    "marian": TransformerConfig(logit_bias=True, scale_embedding=False, activation="gelu"),
    "m2m_100": TransformerConfig(norm="pre", positions="fairseq"),
}
FAMILIES = *_BARTS, t5.MODEL_TYPE


def read_shape(config: Mapping[str, Any], name: str) -> TransformerShape:
    """Reads the `config.json` of a pretrained encoder-decoder."""
    if (family := config.get("model_type")) not in FAMILIES:
        raise DemptError(
            f"backbone.name={name}, of type {family!r}, makes no sense with an encoder-decoder "
            "system, which needs an mBART, a Marian, an NLLB or a T5, or None for scratch."
        )
    if family == t5.MODEL_TYPE:
        return TransformerShape.of(t5.read_config(config, name))
    defaults = _BARTS[family]
    if (activation := config.get("activation_function", defaults.activation)) not in _ACTIVATIONS:
        raise DemptError(f"{name} uses the activation {activation!r}, which is not supported.")
    if not config.get("share_encoder_decoder_embeddings", True):
        raise DemptError(f"{name} has a vocabulary for each side. Only a shared one is supported.")
    for key in ("attention_heads", "ffn_dim"):
        if config[f"encoder_{key}"] != config[f"decoder_{key}"]:
            raise DemptError(f"The encoder and decoder of {name} differ in {key}; they must not.")
    shape = replace(
        defaults,
        vocabulary=config["vocab_size"],
        width=config["d_model"],
        heads=config["encoder_attention_heads"],
        mlp_width=config["encoder_ffn_dim"],
        encoder_layers=config["encoder_layers"],
        decoder_layers=config["decoder_layers"],
        max_positions=config["max_position_embeddings"],
        activation=_ACTIVATIONS[activation],
        tied=config.get("tie_word_embeddings", True),
        scale_embedding=config.get("scale_embedding", defaults.scale_embedding),
    )
    return TransformerShape.of(shape)


def read_weights(snapshot: Snapshot[TransformerShape]) -> tuple[Tree, str]:
    """Returns the weights under this package's names, and their fingerprint."""
    config = snapshot.architecture.config
    plain = Transformer(replace(config, global_layers=0))
    like = jax.eval_shape(plain.init, jax.random.key(0))["params"]
    stored = list_tensors(snapshot.weight_files(), prefix="model.")
    weights, fingerprint = {}, hashlib.sha256()
    for path, leaf in sorted(flatten_dict(like, sep=".").items()):
        names = _tensor_names(path, config)
        tensor = next((stored[name] for name in names if name in stored), None)
        if tensor is None and path == "final_logits_bias":  # A checkpoint without a head has none.
            weights[path] = np.zeros(leaf.shape, np.float32)
            continue
        if tensor is None:
            raise DemptError(f"The weights of {snapshot.name} lack the tensor {names[0]}.")
        array = tensor.mapped().T if path.endswith("kernel") else tensor.mapped()
        array = array[0] if path == "final_logits_bias" else array
        if array.shape != leaf.shape:
            raise DemptError(
                f"The tensor {names[0]} of {snapshot.name} has the shape {tensor.shape}, which its "
                "config.json does not imply."
            )
        weights[path] = np.ascontiguousarray(array, np.float32)
        fingerprint.update(tensor.sample())
    return unflatten_dict(weights, sep="."), fingerprint.hexdigest()


def _tensor_names(path: str, config: TransformerConfig) -> tuple[str, ...]:
    """Lists the names that a checkpoint may have for a parameter, the usual one first."""
    if path == "shared":
        return _EMBEDDINGS
    if config.style == "t5":
        return t5.tensor_name(path, config), *_EMBEDDINGS * (path == "lm_head")
    name = re.sub(r"\.(kernel|scale)$", ".weight", path).replace("layers_", "layers.")
    return name, f"{name}.weight"
