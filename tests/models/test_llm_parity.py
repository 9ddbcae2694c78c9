"""Compares the language models' logits with Hugging Face's."""

import os

import jax
import numpy as np
import pytest
import safetensors.torch
import torch
import transformers

from dempt_jax.models.attention import Segment, View
from dempt_jax.models.llm.linear import project
from dempt_jax.models.llm.loading import find_backbone, load_backbone
from tests.support.marks import slow_but
from tests.support.tiny import GEMMA2, GEMMA3, VOCAB, edit_json, save_backbone

TOKENS = np.random.default_rng(0).integers(VOCAB, size=(2, 40))
LINEAR = {"rope_type": "linear", "factor": 4.0}
ALPHA = {"rope_type": "dynamic", "alpha": 50.0, "factor": 1.0, "rope_theta": 100.0}
SMOLLM3 = {"no_rope_layer_interval": 2, "pad_token_id": None}
LLAMA3 = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}


def logits(name, tokens=TOKENS, dtype="float32"):
    backbone, _ = load_backbone(find_backbone(str(name)), dtype)
    return jax.jit(lambda b: project(b.run_text(tokens)[0], b.head))(backbone)


def assert_matches(folder, model):
    np.testing.assert_allclose(logits(folder), model(torch.tensor(TOKENS)).logits, 0, 1e-4)


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("llama", {}),  # 4 query heads, 2 KV heads, and head_dim 12 at width 32
        ("llama", {"num_key_value_heads": 4, "head_dim": 8}),
        ("llama", {"num_key_value_heads": 1, "tie_word_embeddings": True}),
        ("llama", {"attention_bias": True, "mlp_bias": True, "rms_norm_eps": 0.01}),
        ("llama", {"shard": "20KB"}),
        ("mistral", {"sliding_window": 7}),
        ("mistral", {"sliding_window": None}),
        ("qwen2", {"sliding_window": 7, "tie_word_embeddings": True}),  # The window is off.
        ("qwen2", {"sliding_window": 7, "use_sliding_window": True, "max_window_layers": 1}),
        ("qwen3", {}),
        (
            "qwen3",
            {
                "attention_bias": True,
                "use_sliding_window": True,
                "sliding_window": 7,
                "layer_types": ["sliding_attention", "full_attention"],
            },
        ),
        ("smollm3", SMOLLM3),
        ("smollm3", SMOLLM3 | {"use_sliding_window": True, "sliding_window": 7}),
        ("hunyuan_v1_dense", {}),
        ("hunyuan_v1_dense", {"rope_parameters": ALPHA}),
        ("gemma2", GEMMA2),
        ("gemma3_text", GEMMA3),
        ("bloom", {}),  # 6 heads
        ("bloom", {"n_head": 4, "shard": "20KB"}),
        ("bloom", {"n_head": 9, "tie_word_embeddings": False}),
        ("bloom", {"apply_residual_connection_post_layernorm": True}),
    ],
    ids=str,
)
def test_shapes(tmp_path, family, options):
    model = save_backbone(tmp_path, family, **options)
    assert (len(list(tmp_path.glob("*.safetensors"))) > 1) == ("shard" in options)
    assert_matches(tmp_path, model)


@pytest.mark.parametrize(("family", "options"), [("smollm3", SMOLLM3), ("hunyuan_v1_dense", {})])
def test_moved_keys_are_those_of_later_positions(tmp_path, family, options):
    save_backbone(tmp_path, family, **options)
    backbone, _ = load_backbone(find_backbone(str(tmp_path)))
    positions, shift = np.broadcast_to(np.arange(40), TOKENS.shape), np.array([[3], [11]])
    visible = np.tri(40, dtype=bool)[None]
    (_, early), (_, late) = (backbone.run(TOKENS, positions + n, visible) for n in (0, shift))
    assert np.abs(early.key - late.key).max() > 0.1
    if family == "smollm3":
        np.testing.assert_allclose(backbone.move(early, shift).key, late.key, 0, 1e-4)
    else:  # Its scores depend on absolute positions, so only the first layer's keys can agree.
        np.testing.assert_allclose(backbone.move(early, shift).key[0], late.key[0], 0, 1e-4)


@pytest.mark.parametrize("scaling", [None, LINEAR, LLAMA3], ids=["plain", "linear", "llama3"])
def test_rope_in_both_config_layouts(tmp_path, scaling):
    rope = {"rope_type": "default", "rope_theta": 500.0} | (scaling or {})
    model = save_backbone(tmp_path, "llama", rope_parameters=rope)
    assert_matches(tmp_path, model)
    old = {"type": "linear", "factor": 4.0} if scaling is LINEAR else scaling
    edit_json(tmp_path / "config.json", ["rope_parameters"], rope_theta=500.0, rope_scaling=old)
    assert_matches(tmp_path, model)


@pytest.mark.parametrize(("family", "prefix"), [("llama", "model."), ("bloom", "transformer.")])
def test_tied_weights_with_and_without_the_prefix(tmp_path, family, prefix):
    model = save_backbone(tmp_path, family, tie_word_embeddings=True)
    fingerprint = load_backbone(find_backbone(str(tmp_path)))[1]
    tensors = safetensors.torch.load((tmp_path / "model.safetensors").read_bytes())
    assert all(name.startswith(prefix) for name in tensors)  # So there is no lm_head.weight.
    bare = {name.removeprefix(prefix): tensor for name, tensor in tensors.items()}
    safetensors.torch.save_file(bare, tmp_path / "model.safetensors")
    assert_matches(tmp_path, model)
    assert load_backbone(find_backbone(str(tmp_path)), "bfloat16")[1] == fingerprint


def test_qwen_config_as_published(tmp_path):
    options = {"sliding_window": 7, "use_sliding_window": True, "max_window_layers": 1}
    model = save_backbone(tmp_path, "qwen2", **options)
    edit_json(tmp_path / "config.json", ["layer_types"])
    assert_matches(tmp_path, model)


def test_gemma2_config_as_published(tmp_path):
    model = save_backbone(tmp_path, "gemma2", sliding_window=7)
    drop = ["layer_types", "rope_parameters", "tie_word_embeddings"]
    edit_json(tmp_path / "config.json", drop, hidden_act="gelu_pytorch_tanh", rope_theta=10_000.0)
    assert_matches(tmp_path, model)


def test_gemma3_with_its_vision_model_in_both_layouts(tmp_path):
    ropes = {
        "sliding_attention": {"rope_type": "default", "rope_theta": 50.0},
        "full_attention": LINEAR | {"rope_theta": 1e6},
    }
    options = GEMMA3 | {"rope_parameters": ropes, "final_logit_softcapping": None}
    text = save_backbone(tmp_path, "gemma3_text", **options)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1}
    vision = sizes | {"num_hidden_layers": 1, "image_size": 8, "patch_size": 2}
    config = transformers.Gemma3Config(
        text_config=text.config, vision_config=vision, mm_tokens_per_image=4
    )
    model = transformers.Gemma3ForConditionalGeneration(config).eval().requires_grad_(False)
    model.model.language_model.load_state_dict(text.model.state_dict())
    model.save_pretrained(tmp_path)
    assert_matches(tmp_path, model)

    old = config.text_config.to_dict() | {"rope_scaling": LINEAR, "rope_local_base_freq": 50.0}
    old = {k: v for k, v in old.items() if k not in ("layer_types", "rope_parameters")}
    edit_json(tmp_path / "config.json", text_config=old | {"sliding_window_pattern": 2})
    assert_matches(tmp_path, model)
    tensors = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    safetensors.torch.save_file(tensors, tmp_path / "model.safetensors")  # The prefixes swap.
    assert_matches(tmp_path, model)


def test_bloom_config_as_published(tmp_path):
    model = save_backbone(tmp_path, "bloom")
    drop = ["hidden_size", "n_head", "tie_word_embeddings"]
    edit_json(tmp_path / "config.json", drop, n_embed=36, num_attention_heads=6)
    assert_matches(tmp_path, model)


@pytest.mark.parametrize("stored", [torch.bfloat16, torch.float16])
def test_half_precision_checkpoints(tmp_path, stored):
    save_backbone(tmp_path, "llama").to(stored).save_pretrained(tmp_path)
    model = transformers.AutoModelForCausalLM.from_pretrained(tmp_path, dtype=torch.float32)
    assert_matches(tmp_path, model.requires_grad_(False))


@pytest.mark.parametrize("family", ["llama", "bloom"])
def test_bfloat16_is_near_float32(backbones, family):
    folder = backbones[family][0]
    exact, rounded = logits(folder), logits(folder, dtype="bfloat16")
    assert 0 < np.abs(exact - rounded).mean() < 0.05 * exact.std()


@pytest.mark.parametrize("family", ["llama", "bloom"])
def test_tokens_after_segments_equal_one_sequence(backbones, family):
    folder, model = backbones[family]
    backbone, _ = load_backbone(find_backbone(str(folder)), "float32")

    @jax.jit
    def in_pieces(backbone):
        prefix = []
        for piece in np.split(np.arange(40), [7, 25]):
            causal = np.tri(len(piece), dtype=bool)[None]
            hidden, kv = backbone.run(TOKENS[:, piece], piece[None], causal, prefix)
            prefix.append(Segment(kv, View(piece[None])))
        return project(hidden, backbone.head)

    expected = model(torch.tensor(TOKENS)).logits[:, 25:]
    np.testing.assert_allclose(in_pieces(backbone), expected, 0, 1e-4)


@pytest.mark.skipif(not os.environ.get("DEMPT_DOWNLOAD"), reason="set DEMPT_DOWNLOAD=1 (270 MB)")
@pytest.mark.parametrize("size", slow_but(["135M", "1.7B"], "135M"))
def test_smollm2(size):
    name = f"HuggingFaceTB/SmolLM2-{size}"
    text = "Translate French to English.\n\nFrench: Le phare veille sur le port.\nEnglish: The" * 4
    tokens = np.array([transformers.AutoTokenizer.from_pretrained(name).encode(text)])
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    expected = model(torch.tensor(tokens)).logits.detach().numpy()
    error = np.abs(logits(name, tokens) - expected).max()
    print(f"largest difference: {error:.1e}")
    assert error < 1e-3
