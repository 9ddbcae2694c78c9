"""Writes a Llama folder without a download: random weights, and a tokeniser learnt from text."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import safetensors.numpy
import tokenizers

_KEYS = "vocab_size", "hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads"
SHAPES = {
    "random-7b": dict(zip(_KEYS, (32000, 4096, 11008, 32, 32), strict=True)),  # Llama-2-7B's
    "random-tiny": dict(zip(_KEYS, (1024, 64, 128, 2, 2), strict=True)),
}
#: The standard deviation of the matrices' entries, as Hugging Face initialises them.
SCALE = 0.02


def write_weightless_backbone(
    folder: Path, sizes: Mapping[str, int], texts: Sequence[Path]
) -> None:
    """Writes only the config and the tokeniser. Each library makes the weights on its device."""
    _write_description(folder, {**sizes, "weightless": True}, texts)


def _write_description(folder: Path, keys: Mapping[str, int], texts: Sequence[Path]) -> None:
    """Writes a `config.json` with these keys, and a tokeniser learnt from the `texts`."""
    folder.mkdir()
    vocab = keys["vocab_size"]
    config = {"model_type": "llama", "bos_token_id": 0, "eos_token_id": 1, **keys}
    (folder / "config.json").write_text(json.dumps(config))
    tokenizer = tokenizers.ByteLevelBPETokenizer()
    tokenizer.train([*map(str, texts)], vocab, special_tokens=["<s>", "</s>"], show_progress=False)
    tokenizer.save(str(folder / "tokenizer.json"))


def write_random_backbone(
    folder: Path, sizes: Mapping[str, int], texts: Sequence[Path], scale: float = SCALE
) -> None:
    """Writes a whole backbone, whose matrices have the standard deviation `scale`."""
    _write_description(folder, sizes, texts)
    vocab, width, mlp, layers, _ = (sizes[key] for key in _KEYS)
    rng = np.random.default_rng(0)
    pool = (scale * rng.standard_normal(2 * max(vocab, mlp) * width, np.float32)).astype(
        jnp.bfloat16
    )

    def tensor(shape: tuple[int, ...]) -> np.ndarray:
        if len(shape) == 1:
            return np.ones(shape, jnp.bfloat16)
        return pool[rng.integers(len(pool) // 2) :][: shape[0] * shape[1]].reshape(shape)

    block = {
        **{f"self_attn.{name}_proj": (width, width) for name in "qkvo"},
        **{f"mlp.{name}_proj": (mlp, width) for name in ("gate", "up")},
        "mlp.down_proj": (width, mlp),
        "input_layernorm": (width,),
        "post_attention_layernorm": (width,),
    }
    shards = [
        {"model.embed_tokens": (vocab, width), "lm_head": (vocab, width), "model.norm": (width,)},
        *({f"model.layers.{i}.{k}": shape for k, shape in block.items()} for i in range(layers)),
    ]
    files = {}
    for number, shard in enumerate(shards):
        name, tensors = f"model-{number}.safetensors", {f"{k}.weight": s for k, s in shard.items()}
        arrays = {key: tensor(shape) for key, shape in tensors.items()}
        safetensors.numpy.save_file(arrays, folder / name, {"format": "pt"})
        files |= dict.fromkeys(tensors, name)
    index = {"metadata": {}, "weight_map": files}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
