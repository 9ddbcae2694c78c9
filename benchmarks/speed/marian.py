"""Converts our post-norm Transformer with sinusoidal positions to Hugging Face's Marian."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
import transformers


def as_marian(shape: Mapping[str, Any], tensors: Mapping[str, np.ndarray], eos: int) -> Any:
    """Builds a Marian model with the weights of a model folder.

    `shape` is the `transformer` section of `model.json`, and `tensors` are `model.safetensors`.
    """
    sizes = {}
    for side in ("encoder", "decoder"):
        sizes[f"{side}_layers"] = shape[f"{side}_layers"]
        sizes[f"{side}_attention_heads"], sizes[f"{side}_ffn_dim"] = (
            shape["heads"],
            shape["mlp_width"],
        )
    config = transformers.MarianConfig(
        vocab_size=shape["vocabulary"],
        d_model=shape["width"],
        activation_function=shape["activation"],
        dropout=shape["dropout"],
        scale_embedding=True,
        pad_token_id=0,
        eos_token_id=eos,
        decoder_start_token_id=eos,
        forced_eos_token_id=None,
        **sizes,
    )
    model = transformers.MarianMTModel(config)
    weights = model.model.state_dict()
    for name, tensor in tensors.items():
        theirs = re.sub(r"(kernel|scale)$", "weight", name.replace("layers_", "layers."))
        theirs = theirs.removeprefix("transformer.").replace("shared", "shared.weight")
        weights[theirs].copy_(
            torch.tensor(np.array(tensor.T if name.endswith("kernel") else tensor))
        )
    return model.eval()
