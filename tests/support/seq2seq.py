"""Tiny encoder-decoder models, and Hugging Face's with the same weights."""

import io
import json
import tempfile
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import sentencepiece
import tokenizers
import torch
import transformers

from dempt_jax.systems import SYSTEMS
from dempt_jax.systems.rules import resolve_system
from dempt_jax.training.config import load_config
from dempt_jax.training.setup import set_up
from tests.support.tiny import SOURCES, TARGETS, TEXT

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


def learn_pieces(text):
    pieces = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(text),
        model_writer=pieces,
        vocab_size=80,
        hard_vocab_limit=False,
        minloglevel=2,
    )
    return pieces.getvalue()


def save_mbart(folder, kind):
    """`kind` is the tokeniser's class: `MBartTokenizer` for cc25, or `MBart50Tokenizer`."""
    folder.mkdir()
    (folder / "sentencepiece.bpe.model").write_bytes(learn_pieces(TEXT))
    tokenizer = getattr(transformers, kind).from_pretrained(
        folder, src_lang="fr_XX", tgt_lang="en_XX"
    )
    return save_random(folder, "mbart", tokenizer), tokenizer


def save_nllb(folder):
    folder.mkdir()
    backend = tokenizers.SentencePieceBPETokenizer()
    specials = ["<s>", "<pad>", "</s>", "<unk>"]
    backend.train_from_iterator(TEXT, 120, special_tokens=specials, show_progress=False)
    learned = json.loads(backend.to_str())["model"]
    tokenizer = transformers.NllbTokenizer(
        learned["vocab"], [*map(tuple, learned["merges"])], src_lang="fra_Latn", tgt_lang="eng_Latn"
    )
    return save_random(folder, "m2m_100", tokenizer), tokenizer


def save_marian(folder, tags=()):
    """Each side has pieces of its own, whose ids differ from those of the shared vocabulary."""
    folder.mkdir()
    pieces = set()
    for name, side in (("source.spm", SOURCES), ("target.spm", TARGETS)):
        (folder / name).write_bytes(learn_pieces(s for document in side for s in document))
        model = sentencepiece.SentencePieceProcessor(str(folder / name))
        pieces |= {model.id_to_piece(i) for i in range(3, len(model))}
    vocabulary = ["</s>", "<unk>", *sorted(pieces), *tags, "<pad>"]
    (folder / "vocab.json").write_text(json.dumps({p: i for i, p in enumerate(vocabulary)}))
    files = (str(folder / name) for name in ("source.spm", "target.spm", "vocab.json"))
    tokenizer = transformers.MarianTokenizer(*files, source_lang="fr", target_lang="en")
    pad = tokenizer.pad_token_id
    ids = {"pad_token_id": pad, "decoder_start_token_id": pad, "eos_token_id": 0}
    return save_random(folder, "marian", tokenizer, activation_function="swish", **ids), tokenizer


def save_t5(folder, gated=False, tags=()):
    """With `tags` among the ordinary pieces, it is like MADLAD-400."""
    folder.mkdir()
    model = sentencepiece.SentencePieceProcessor(model_proto=learn_pieces([*TEXT, "translate"]))
    pieces = [(model.id_to_piece(i), model.get_score(i)) for i in range(3, len(model))]
    pieces += [(tag, 0.0) for tag in tags] + [(letter, -20.0) for letter in "<2>"]
    specials = [(token, 0.0) for token in ("<pad>", "</s>", "<unk>")]
    sentinels = [("<extra_id_1>", 0.0), ("<extra_id_0>", 0.0)]
    tokenizer = transformers.T5Tokenizer(vocab=specials + pieces + sentinels, extra_ids=2)
    tokenizer.save_pretrained(folder)
    torch.manual_seed(0)
    sizes = {"d_model": 16, "d_kv": 6, "num_heads": 3, "d_ff": 24, "num_layers": 2}
    buckets = {"relative_attention_num_buckets": 8, "relative_attention_max_distance": 12}
    form = {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False} if gated else {}
    config = transformers.T5Config(
        vocab_size=len(tokenizer) + 3, decoder_start_token_id=0, **sizes | buckets | form
    )
    model = transformers.T5ForConditionalGeneration(config).eval().requires_grad_(False)
    if gated:
        model.lm_head.weight = torch.nn.Parameter(model.shared.weight.clone(), False)
    for name, weight in model.named_parameters():
        weight.normal_(float("norm" in name), 0.3)
    model.save_pretrained(folder)
    return model, tokenizer


def save_random(folder, family, tokenizer, **options):
    tokenizer.save_pretrained(folder)
    torch.manual_seed(0)
    both = {"layers": 2, "attention_heads": 2, "ffn_dim": 24}
    sizes = {f"{side}_{key}": n for side in ("encoder", "decoder") for key, n in both.items()}
    config = transformers.AutoConfig.for_model(
        family,
        vocab_size=len(tokenizer),
        d_model=16,
        max_position_embeddings=128,
        scale_embedding=True,
        **sizes | options,
    )
    model = transformers.AutoModelForSeq2SeqLM.from_config(config).eval().requires_grad_(False)
    biases = [("bias", model.final_logits_bias)] if family != "m2m_100" else []
    for name, weight in [*model.named_parameters(), *biases]:
        if family != "marian" or "embed_positions" not in name:  # Marian's are fixed sinusoids.
            weight.normal_(float("norm" in name and name.endswith("weight")), 0.3)
    model.save_pretrained(folder)
    return model
