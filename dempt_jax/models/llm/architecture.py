"""A backbone's sizes and options, read from its Hugging Face `config.json`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from dempt_jax.errors import DemptError
from dempt_jax.models.shape import ModelShape

#: The name of the language model within a multimodal one.
TEXT_MODEL = "language_model."
#: Hugging Face's defaults, which published configs often leave out.
_GEMMA_DEFAULTS = {
    "num_attention_heads": 8,
    "num_key_value_heads": 4,
    "head_dim": 256,
    "query_pre_attn_scalar": 256,
    "sliding_window": 4096,
    "tie_word_embeddings": True,
}


@dataclass(frozen=True)
class Rope:
    """The settings of rotary position embeddings.

    `kind` is `default`, `linear` or `llama3`. Only `llama3` reads the last three fields.
    """

    theta: float = 10_000.0
    kind: str = "default"
    factor: float = 1.0
    low_freq_factor: float = 1.0
    high_freq_factor: float = 4.0
    original_positions: int = 8192


@dataclass(frozen=True, kw_only=True)
class Architecture(ModelShape):
    """A language model's sizes and options. `family` is a key of `loading.FAMILIES`."""

    family: str
    norm_epsilon: float
    tied: bool
    rope: Rope = Rope()
    attention_bias: bool = False
    output_bias: bool = False
    mlp_bias: bool = False
    #: Whether each head's query and key are normalised before they are rotated.
    qk_norm: bool = False
    #: The layers that have no rotary positions.
    unrotated: tuple[int, ...] = ()
    #: For each layer, how many positions a query sees, or 0 for all. Empty if none is limited.
    windows: tuple[int, ...] = ()
    #: The rotary positions of the layers with a window, if they differ.
    window_rope: Rope | None = None
    #: What Gemma adds to each norm's weight, and its factor on queries beyond `head_dim ** -0.5`.
    norm_offset: float = 0.0
    query_factor: float = 1.0
    #: Soft bounds on attention's scores and on the logits.
    score_cap: float | None = None
    logit_cap: float | None = None
    #: Whether the checkpoint also holds a vision model, which is left out.
    multimodal: bool = False
    #: BLOOM's option to start each residual from the normalised input.
    residual_after_norm: bool = False


def read_architecture(config: Mapping[str, Any], name: str) -> Architecture:
    """Reads the contents of a `config.json`, and refuses a model type that is not supported."""
    readers = {
        "llama": _llama,
        "mistral": _mistral,
        "smollm3": _smollm3,
        "hunyuan_v1_dense": _hunyuan,
        "qwen2": _qwen2,
        "qwen3": _qwen3,
        "gemma2": _gemma2,
        "gemma3_text": _gemma3_text,
        "gemma3": _gemma3,
        "bloom": _bloom,
    }
    family = config.get("model_type")
    if family not in readers:
        raise DemptError(
            f"{name} has the model type {family!r}, which is not supported as a language model. "
            f"Choose a backbone of type {', '.join(readers)}."
        )
    return readers[family](config, name)


def _llama(config: Mapping[str, Any], name: str) -> Architecture:
    if config.get("hidden_act", "silu") not in ("silu", "swish"):
        raise DemptError(f"{name} uses the activation {config['hidden_act']!r}; only silu works.")
    width, heads = config["hidden_size"], config["num_attention_heads"]
    return Architecture(
        family="llama",
        vocab=config["vocab_size"],
        width=width,
        layers=config["num_hidden_layers"],
        heads=heads,
        kv_heads=config.get("num_key_value_heads") or heads,
        head_dim=config.get("head_dim") or width // heads,
        mlp_width=config["intermediate_size"],
        mlp_matrices=3,
        norm_epsilon=config.get("rms_norm_eps", 1e-6),
        tied=config.get("tie_word_embeddings", False),
        rope=_rope(config, name),
        attention_bias=config.get("attention_bias", False),
        output_bias=config.get("attention_bias", False),
        mlp_bias=config.get("mlp_bias", False),
    )


def _mistral(config: Mapping[str, Any], name: str) -> Architecture:
    llama = _llama({"num_key_value_heads": 8, **config, "attention_bias": False}, name)
    window = config.get("sliding_window", 4096)
    return replace(llama, windows=(window,) * llama.layers if window else ())


def _smollm3(config: Mapping[str, Any], name: str) -> Architecture:
    defaults = {"num_key_value_heads": 4, "tie_word_embeddings": True, "rope_theta": 2e6}
    llama, period = _llama({**defaults, **config}, name), config.get("no_rope_layer_interval", 4)
    # Despite its name, `no_rope_layers` has a 1 for each layer that has rotary positions.
    rotated = config.get("no_rope_layers") or [(n + 1) % period for n in range(llama.layers)]
    window = config.get("use_sliding_window") and config.get("sliding_window")
    sliding = [kind == "sliding_attention" for kind in config.get("layer_types") or ()]
    sliding = sliding or [not has_rope for has_rope in rotated]
    return replace(
        llama,
        unrotated=tuple(n for n in range(llama.layers) if not rotated[n]),
        windows=tuple(window * s for s in sliding) if window else (),
    )


def _hunyuan(config: Mapping[str, Any], name: str) -> Architecture:
    rope = {**config, **(config.get("rope_parameters") or {}), **(config.get("rope_scaling") or {})}
    alpha = "dynamic" in (rope.get("rope_type"), rope.get("type")) and rope.get("alpha")
    if alpha:  # This scaling is called dynamic, but only raises the base by a fixed factor.
        config = {**config, "rope_scaling": {"rope_type": "default"}}
    llama = _llama({"rms_norm_eps": 1e-5, **config, "mlp_bias": False}, name)
    theta = llama.rope.theta * (alpha or 1) ** (llama.head_dim / (llama.head_dim - 2))
    return replace(llama, family="hunyuan", rope=replace(llama.rope, theta=theta))


def _qwen2(config: Mapping[str, Any], name: str) -> Architecture:
    return replace(_qwen(config, name), attention_bias=True, output_bias=False)


def _qwen3(config: Mapping[str, Any], name: str) -> Architecture:
    return replace(_qwen({"head_dim": 128, **config}, name), qk_norm=True)


def _qwen(config: Mapping[str, Any], name: str) -> Architecture:
    """Reads what the Qwens share: an optional sliding window, by default in the upper layers."""
    llama = _llama(config, name)
    window = config.get("use_sliding_window") and config.get("sliding_window", 4096)
    sliding = [kind == "sliding_attention" for kind in config.get("layer_types") or ()]
    sliding = sliding or [n >= config.get("max_window_layers", 28) for n in range(llama.layers)]
    return replace(llama, windows=tuple(window * s for s in sliding) if window else ())


def _gemma2(config: Mapping[str, Any], name: str) -> Architecture:
    caps = {"attn_logit_softcapping": 50.0, "final_logit_softcapping": 30.0}
    config = caps | {**config, "sliding_window_pattern": 2}
    return replace(_gemma(config, name), score_cap=config["attn_logit_softcapping"])


def _gemma3_text(config: Mapping[str, Any], name: str) -> Architecture:
    # transformers 4 has separate keys for the two kinds of layer; 5 has a section for each.
    ropes = config.get("rope_parameters") or {}
    full = {"rope_theta": config.get("rope_theta", 1e6), **(ropes.get("full_attention") or {})}
    near = {
        "rope_theta": config.get("rope_local_base_freq"),
        **(ropes.get("sliding_attention") or {}),
    }
    config = {"vocab_size": 262_208, "sliding_window_pattern": 6, **config, "rope_parameters": full}
    return replace(_gemma(config, name), qk_norm=True, window_rope=_rope(near, name))


def _gemma3(config: Mapping[str, Any], name: str) -> Architecture:
    tied = {"tie_word_embeddings": config.get("tie_word_embeddings", True)}
    return replace(_gemma3_text(config["text_config"] | tied, name), multimodal=True)


def _gemma(config: Mapping[str, Any], name: str) -> Architecture:
    """Reads what the Gemmas share. Every `sliding_window_pattern`th layer has no window."""
    config = {**_GEMMA_DEFAULTS, **config, "hidden_act": "silu"}  # Gemma does not read the last.
    if (activation := config.get("hidden_activation")) not in (None, "gelu_pytorch_tanh"):
        raise DemptError(f"{name} uses the activation {activation!r}, which Gemma does not have.")
    if config.get("use_bidirectional_attention"):
        raise DemptError(f"{name} is an encoder, and cannot generate. Choose a language model.")
    llama, period = _llama(config, name), config["sliding_window_pattern"]
    sliding = [kind == "sliding_attention" for kind in config.get("layer_types") or ()]
    sliding = sliding or [(n + 1) % period > 0 for n in range(llama.layers)]
    return replace(
        llama,
        family="gemma",
        windows=tuple((config["sliding_window"] or 0) * s for s in sliding),
        norm_offset=1.0,
        query_factor=(llama.head_dim / config["query_pre_attn_scalar"]) ** 0.5,
        logit_cap=config.get("final_logit_softcapping"),
    )


def _rope(config: Mapping[str, Any], name: str) -> Rope:
    # transformers 4 writes `rope_theta` and `rope_scaling`; 5 puts both in `rope_parameters`.
    rope = {**config, **(config.get("rope_parameters") or {}), **(config.get("rope_scaling") or {})}
    kind = rope.get("rope_type") or rope.get("type") or "default"
    theta = rope.get("rope_theta") or Rope.theta
    if rope.get("partial_rotary_factor") not in (None, 1):
        raise DemptError(f"{name} sets partial_rotary_factor, which is not supported.")
    if kind == "default":
        return Rope(theta)
    if kind == "linear":
        return Rope(theta, kind, rope["factor"])
    if kind == "llama3":
        original = rope.get("original_max_position_embeddings") or rope["max_position_embeddings"]
        low, high = rope["low_freq_factor"], rope["high_freq_factor"]
        return Rope(theta, kind, rope["factor"], low, high, original)
    raise DemptError(
        f"{name} uses the RoPE scaling {kind!r}, which is not supported. "
        "Choose a backbone with no scaling, or with linear or llama3."
    )


def _bloom(config: Mapping[str, Any], name: str) -> Architecture:
    # The published checkpoints spell these keys in both ways.
    width = config.get("n_embed") or config["hidden_size"]
    heads = config.get("num_attention_heads") or config["n_head"]
    return Architecture(
        family="bloom",
        vocab=config["vocab_size"],
        width=width,
        layers=config.get("num_hidden_layers") or config["n_layer"],
        heads=heads,
        kv_heads=heads,
        head_dim=width // heads,
        mlp_width=4 * width,
        norm_epsilon=config.get("layer_norm_epsilon", 1e-5),
        tied=config.get("tie_word_embeddings", True),
        residual_after_norm=config.get("apply_residual_connection_post_layernorm", False),
    )
