"""mBART as a starting point: its weights, and its two ways to name the languages."""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import replace
from string import ascii_uppercase
from typing import Any

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from dempt_jax.config.schema import TransformerConfig
from dempt_jax.errors import DemptError
from dempt_jax.models.hub import Snapshot
from dempt_jax.models.seq2seq.model import Transformer
from dempt_jax.models.seq2seq.network import TransformerShape
from dempt_jax.models.source import Tree
from dempt_jax.models.tensors import list_tensors
from dempt_jax.text.framing import Framing
from dempt_jax.text.languages import Languages, bare_language
from dempt_jax.text.tokenizer import Tokenizer

_EMBEDDINGS = "shared.weight", "encoder.embed_tokens.weight", "decoder.embed_tokens.weight"


def read_shape(config: Mapping[str, Any], name: str) -> TransformerShape:
    """Reads an mBART's `config.json`."""
    if (family := config.get("model_type")) != "mbart":
        raise DemptError(
            f"backbone.name={name}, of type {family!r}, makes no sense with an encoder-decoder "
            "system, which needs an mBART, or None to train from scratch."
        )
    activation = config.get("activation_function", "gelu")
    if activation not in ("relu", "gelu"):
        raise DemptError(f"{name} uses the activation {activation!r}; only relu and gelu work.")
    for key in ("attention_heads", "ffn_dim"):
        if config[f"encoder_{key}"] != config[f"decoder_{key}"]:
            raise DemptError(f"The encoder and decoder of {name} differ in {key}; they must not.")
    shape = TransformerConfig(
        vocabulary=config["vocab_size"],
        width=config["d_model"],
        heads=config["encoder_attention_heads"],
        mlp_width=config["encoder_ffn_dim"],
        encoder_layers=config["encoder_layers"],
        decoder_layers=config["decoder_layers"],
        norm="pre",
        positions="learned",
        max_positions=config["max_position_embeddings"],
        activation=activation,
        tied=config.get("tie_word_embeddings", True),
        scale_embedding=config.get("scale_embedding", False),
        embedding_norm=True,
        logit_bias=True,
    )
    return TransformerShape.of(shape)


def read_weights(snapshot: Snapshot[TransformerShape]) -> tuple[Tree, str]:
    """Returns the weights under this package's names, and their fingerprint."""
    plain = Transformer(replace(snapshot.architecture.config, global_layers=0))
    like = jax.eval_shape(plain.init, jax.random.key(0))["params"]
    stored = list_tensors(snapshot.weight_files(), prefix="model.")
    weights, fingerprint = {}, hashlib.sha256()
    for path, leaf in sorted(flatten_dict(like, sep=".").items()):
        name = re.sub(r"\.(kernel|scale)$", ".weight", path).replace("layers_", "layers.")
        names = _EMBEDDINGS if path == "shared" else (name, f"{name}.weight")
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


def tags_lead(snapshot: Snapshot[TransformerShape]) -> bool:
    """Whether a language's tag comes before its text, as in mBART-50, or after it, as in cc25."""
    files = (snapshot.folder / name for name in ("tokenizer_config.json", "config.json"))
    named = (json.loads(f.read_bytes()).get("tokenizer_class") for f in files if f.is_file())
    return any("MBart50" in (name or "") for name in named)


def framing(tokenizer: Tokenizer, languages: Languages, leading: bool) -> Framing:
    """Returns mBART's cue tokens, with the language tags before the text if they are `leading`."""
    (source, target), eos = (_tag(tokenizer, code) for code in languages), tokenizer.eos
    if leading:
        return Framing(
            eos, eos, source_before=(source,), source_after=(eos,), target_before=(target,)
        )
    return Framing(target, eos, source_after=(eos, source), target_after=(target,))


def _tag(tokenizer: Tokenizer, code: str) -> int:
    """Finds a language's tag. `fr`, `fr-CA` and `fr_XX` all give the token `fr_XX`."""
    spellings = (f"{bare_language(code)}_{a}{b}" for a in ascii_uppercase for b in ascii_uppercase)
    for token in map(tokenizer.find, spellings):
        if token is not None:
            return token
    raise DemptError(f"This mBART has no tag for the language {code}. Check the language codes.")
