"""Tiny random Hugging Face models with real tokenisers, and adapters on them."""

import json
from dataclasses import fields, replace

import jax
import numpy as np
import tokenizers
import torch
import transformers

from dempt_jax.artifacts.model import Model
from dempt_jax.artifacts.settings import Settings, TextSettings
from dempt_jax.config.schema import BackboneIdentity, SystemConfig
from dempt_jax.models.llm.loading import load_backbone
from dempt_jax.models.llm.source import FrozenLlm
from dempt_jax.models.source import Start
from dempt_jax.parallel.mesh import make_mesh
from dempt_jax.systems import SYSTEMS
from dempt_jax.systems.rules import resolve_system
from dempt_jax.text.documents import Document
from dempt_jax.training.config import load_config

VOCAB = 400
#: Gemma's options, at sizes where each changes the result of a short text.
GEMMA = {"sliding_window": 7, "query_pre_attn_scalar": 5, "final_logit_softcapping": 4.0}
GEMMA2 = GEMMA | {"attn_logit_softcapping": 3.0}
GEMMA3 = GEMMA | {"layer_types": ["sliding_attention", "full_attention"]}

# Model-written.
PAIRS = [
    [
        ("Le chat dort.", "The cat sleeps."),
        ("Il rêve d'une souris grise et lente.", "It dreams of a slow grey mouse."),
        ("Elle court.", "It runs."),
        ("Le chat se réveille enfin.", "The cat wakes at last."),
        ("Il a faim.", "It is hungry."),
    ],
    [("Bonjour.", "Hello.")],
    [
        ("Marie lit un livre.", "Marie reads a book."),
        ("Il est long.", "It is long."),
        ("Elle le pose sur la table de la cuisine.", "She puts it on the kitchen table."),
        ("Elle sort.", "She goes out."),
    ],
]
SOURCES = [Document([s for s, _ in document]) for document in PAIRS]
TARGETS = [Document([t for _, t in document]) for document in PAIRS]
TEXT = [
    *(f" {s}" for document in SOURCES + TARGETS for s in document),
    *["Translate French to English.", "French: English: Context:", "French", "English"] * 3,
]


def byte_level_tokenizer():
    backend = tokenizers.ByteLevelBPETokenizer()
    backend.train_from_iterator(
        TEXT, VOCAB - 10, min_frequency=1, special_tokens=["<s>", "</s>"], show_progress=False
    )
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizers.Tokenizer.from_str(backend.to_str()),
        bos_token="<s>",
        eos_token="</s>",
    )


def random_model(family, seed=0, **options):
    torch.manual_seed(seed)
    common = {"vocab_size": VOCAB, "bos_token_id": 0, "eos_token_id": 1}
    if family != "bloom":
        sizes = {
            "hidden_size": 32,
            "intermediate_size": 48,
            "num_hidden_layers": 2,
            "num_attention_heads": 4,
            "num_key_value_heads": 2,
            "head_dim": 12,
        }
        config = transformers.AutoConfig.for_model(family, **common | sizes | options)
        if family.startswith("gemma"):  # SDPA ignores the cap on scores.
            config._attn_implementation = "eager"
    else:
        sizes = {"hidden_size": 36, "n_layer": 2, "n_head": 6}
        config = transformers.BloomConfig(**common | sizes | options)
    model = transformers.AutoModelForCausalLM.from_config(config).eval().requires_grad_(False)
    # The default start is so tame (norms of 1, biases of 0) that it would hide mistakes.
    for name, weight in model.named_parameters():
        is_scale = weight.ndim == 1 and name.endswith("weight")
        weight.normal_(1.0 if is_scale else 0.0, 0.2)
    return model


def save_backbone(folder, family, seed=0, shard="1GB", **options):
    model = random_model(family, seed, **options)
    model.save_pretrained(folder, max_shard_size=shard)
    byte_level_tokenizer().save_pretrained(folder)
    return model


def edit_json(path, drop=(), **changes):
    content = {k: v for k, v in json.loads(path.read_text()).items() if k not in drop}
    path.write_text(json.dumps(content | changes))


def examples_of(model):
    sides = ([model.tokenizer.encode_sentences(d) for d in side] for side in (SOURCES, TARGETS))
    return model.example_builder.from_documents(*sides)


def adapted(folder, overrides=None, noise=0.2):
    """A model and its variables, with every parameter moved from its start as if by training."""
    keys = {"prompt.length": 5, "context.tokens": 12, "decode.length_margin": 4}
    keys["decode.raw"] = True  # Random weights fail every check, which would double each search.
    config = resolve_system(
        load_config("base", {"backbone.dtype": "float32"} | keys | (overrides or {}))
    )
    source, mesh = FrozenLlm(str(folder)), make_mesh(config.mesh)
    backbone, fingerprint = load_backbone(source.snapshot, config.backbone.dtype)
    plain = source.framing(config, ("fr", "en"), several_targets=False)
    framing = SYSTEMS[config.system].frame(plain, config, source.tokenizer)
    settings = Settings(
        backbone=BackboneIdentity(source.snapshot.name, None, fingerprint),
        source_lang="fr",
        target_lang="en",
        text=TextSettings(config.data.max_tokens, framing),
        decode=config.decode,
        **{field.name: getattr(config, field.name) for field in fields(SystemConfig)},
    )
    model = Model(settings, source, backbone, None, mesh)
    text = np.arange(20, 20 + config.prompt.length) if config.prompt.init == "text" else None
    variables = jax.jit(model.system.init)(backbone, jax.random.key(0), Start(text))
    rng = np.random.default_rng(0)
    variables["params"] = jax.tree.map(
        lambda x: np.float32(np.asarray(x) + noise * rng.normal(size=x.shape)), variables["params"]
    )
    return replace(model, adapter=jax.jit(model.system.fold)(backbone, variables)), variables
