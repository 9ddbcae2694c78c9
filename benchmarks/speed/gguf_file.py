"""Converts a Llama's folder to llama.cpp's format."""

import json
from pathlib import Path

import gguf
import safetensors.torch


def write_gguf(
    backbone: Path, path: Path, kind: gguf.GGMLQuantizationType, tokeniser: str | None = None
) -> None:
    """Writes the file. `tokeniser` is llama.cpp's name for the way that the model splits text.

    Without it the file has no vocabulary, and is fit only for timing.
    """
    config = json.loads((backbone / "config.json").read_text())
    heads = config["num_attention_heads"]
    writer = gguf.GGUFWriter(path, "llama", use_temp_file=True)
    writer.add_tokenizer_model("gpt2" if tokeniser else "none")
    if tokeniser:
        _add_vocabulary(writer, backbone, tokeniser)
    writer.add_rope_freq_base(config.get("rope_theta", 10_000))
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(2048)
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(config.get("num_key_value_heads", heads))
    writer.add_layer_norm_rms_eps(config.get("rms_norm_eps", 1e-6))
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for file in sorted(backbone.glob("*.safetensors")):
        for name, tensor in safetensors.torch.load_file(file).items():
            if name.endswith(
                ("q_proj.weight", "k_proj.weight")
            ):  # It rotates neighbouring channels.
                halves = tensor.reshape(-1, 2, config["hidden_size"] // heads // 2, tensor.shape[1])
                tensor = halves.swapaxes(1, 2).reshape(tensor.shape)
            own = kind if tensor.ndim == 2 else gguf.GGMLQuantizationType.F32
            data = gguf.quantize(tensor.float().numpy(), own)
            writer.add_tensor(names.get_name(name, [".weight"]), data, raw_dtype=own)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_vocabulary(writer: gguf.GGUFWriter, backbone: Path, tokeniser: str) -> None:
    described = json.loads((backbone / "tokenizer.json").read_bytes())
    ids, control = described["model"]["vocab"], {t["content"] for t in described["added_tokens"]}
    tokens = sorted(ids, key=ids.get)
    writer.add_tokenizer_pre(tokeniser)
    writer.add_token_list(tokens)
    kinds = gguf.TokenType.NORMAL, gguf.TokenType.CONTROL
    writer.add_token_types([kinds[token in control] for token in tokens])
    gguf.SpecialVocab(backbone, load_merges=True).add_to_gguf(writer, quiet=True)
