"""Tiny encoder-decoder models, and Hugging Face's with the same weights."""

import io
import tempfile
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import sentencepiece
import torch
import transformers

from dempt_jax.systems import SYSTEMS
from dempt_jax.systems.rules import resolve_system
from dempt_jax.training.config import load_config
from dempt_jax.training.setup import set_up
from tests.support.tiny import TEXT

SHAPE = {
    "transformer.vocabulary": 400,
    "transformer.width": 16,
    "transformer.heads": 2,
    "transformer.mlp_width": 24,
    "transformer.encoder_layers": 2,
    "transformer.decoder_layers": 2,
}
ONE_LAYER = {"transformer.encoder_layers": 1, "transformer.decoder_layers": 1}
FROM_SCRATCH = SHAPE | {"backbone.name": None, "context.tokens": 64}


def model_of(keys, noise=0.3):
    """Makes a model as `train` starts it, with every weight moved as if by training."""
    config = resolve_system(load_config("base", keys | {"train.batch_tokens": 256}))
    with tempfile.TemporaryDirectory() as folder:
        run, state = set_up(SYSTEMS[config.system].stages(config)[1], Path(folder))
    model, rng = run.model(state), np.random.default_rng(0)
    adapter = jax.tree.map(
        lambda x: x + np.float32(noise * rng.normal(size=x.shape)), model.adapter
    )
    return replace(model, adapter=adapter)


def save_mbart(folder, kind):
    """`kind` is the tokeniser's class: `MBartTokenizer` for cc25, or `MBart50Tokenizer`."""
    pieces = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(TEXT),
        model_writer=pieces,
        vocab_size=80,
        hard_vocab_limit=False,
        minloglevel=2,
    )
    folder.mkdir()
    (folder / "sentencepiece.bpe.model").write_bytes(pieces.getvalue())
    tokenizer = getattr(transformers, kind).from_pretrained(
        folder, src_lang="fr_XX", tgt_lang="en_XX"
    )
    tokenizer.save_pretrained(folder)

    torch.manual_seed(0)
    both = {"layers": 2, "attention_heads": 2, "ffn_dim": 24}
    sizes = {f"{side}_{key}": n for side in ("encoder", "decoder") for key, n in both.items()}
    config = transformers.MBartConfig(
        vocab_size=len(tokenizer),
        d_model=16,
        max_position_embeddings=128,
        scale_embedding=True,
        **sizes,
    )
    model = transformers.MBartForConditionalGeneration(config).eval().requires_grad_(False)
    for name, weight in [*model.named_parameters(), ("bias", model.final_logits_bias)]:
        weight.normal_(float("norm" in name and name.endswith("weight")), 0.3)
    model.save_pretrained(folder)
    return model, tokenizer
