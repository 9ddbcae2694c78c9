"""Transformer-base, with our weights, in Hugging Face's PyTorch and in CTranslate2."""

import itertools
import json
import random
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import torch

from benchmarks.speed.marian import as_marian
from benchmarks.speed.torch_batches import (
    fastest_dtype,
    padded_slots,
    sorted_batches,
    timed_training,
    torch_device,
)
from benchmarks.speed.workload import BATCH_TOKENS, TRANSFORMER_OUTPUT, Rounds, TransformerWorkload
from dempt_jax.data.examples import Example
from dempt_jax.training.allocation import keep_freed_memory


def train(w: TransformerWorkload) -> Rounds:
    """Times training with sorted batches of our size, our dropout rate and a fused optimiser."""
    keep_freed_memory()  # `dempt train` uses the same allocator settings.
    model, batches = _marian(w).train(), list(sorted_batches(w.train_examples, BATCH_TOKENS))
    optimizer = torch.optim.AdamW(
        [p for p in model.parameters() if p.requires_grad], 1e-5, fused=True
    )
    order = itertools.cycle(random.Random(0).sample(batches, len(batches)))

    def step() -> int:
        batch = next(order)
        source = _padded([e.source for e in batch], -1, model)
        labels = _padded([e.labels for e in batch], -100, model)
        inputs = _padded([e.target_inputs for e in batch], 0, model)
        with torch.autocast("cuda", torch.bfloat16, enabled=w.platform == "gpu"):
            states = model.model(source.clamp(0), source >= 0, inputs, use_cache=False)[0]
            logits = model.lm_head(states[labels >= 0])
        loss = torch.nn.functional.cross_entropy(
            logits.float(), labels[labels >= 0], label_smoothing=0.1
        )
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        loss.item()
        return padded_slots(batch)

    return timed_training(w, batches, step)


def decode(w: TransformerWorkload) -> Rounds:
    model = _marian(w).to(getattr(torch, fastest_dtype(w)))

    def translate(batch: Sequence[Example]) -> list[list[int]]:
        source = _padded([e.source for e in batch], -1, model)
        options = {
            "num_beams": 4,
            "max_new_tokens": TRANSFORMER_OUTPUT,
            "suppress_tokens": w.banned_tokens,
        }
        return model.generate(source.clamp(0), attention_mask=source >= 0, **options)[
            :, 1:
        ].tolist()

    return _decoding(w, translate)


def ctranslate(w: TransformerWorkload, dtype: str | None = None) -> Rounds:
    """Times beam search in CTranslate2."""
    import ctranslate2

    folder = Path(tempfile.mkdtemp(dir=w.folder))
    _write_ctranslate(w, str(folder))
    device, kind = ("cuda", "bfloat16") if w.platform == "gpu" else ("cpu", "float32")
    translator = ctranslate2.Translator(
        str(folder), device, compute_type=dtype or kind, intra_threads=torch.get_num_threads()
    )

    def translate(batch: Sequence[Example]) -> list[list[int]]:
        lengths = dict.fromkeys(("min_decoding_length", "max_decoding_length"), TRANSFORMER_OUTPUT)
        results = translator.translate_batch(
            [[*map(str, e.source)] for e in batch], beam_size=4, **lengths
        )
        return [[*map(int, result.hypotheses[0])] for result in results]

    return _decoding(w, translate)


def _decoding(
    w: TransformerWorkload, translate: Callable[[Sequence[Example]], list[list[int]]]
) -> Rounds:
    examples = sorted(w.test_examples, key=lambda e: len(e.source))
    translate(examples[:2])
    while True:
        started, outputs = time.perf_counter(), {}
        for first in range(0, len(examples), w.peer_batch):
            batch = examples[first : first + w.peer_batch]
            outputs.update(zip(batch, translate(batch), strict=True))
        rate = len(examples) / (time.perf_counter() - started)
        yield {"value": rate, "outputs": [outputs[e] for e in w.test_examples]}


def _marian(w: TransformerWorkload) -> Any:
    shape = json.loads((w.model / "model.json").read_bytes())["transformer"]
    tensors = safetensors.numpy.load_file(w.model / "model.safetensors")
    return as_marian(shape, tensors, w.end_token).to(torch_device(w))


def _write_ctranslate(w: TransformerWorkload, folder: str) -> None:
    """Saves the workload's weights as a CTranslate2 model, whose tokens are the ids as strings."""
    from ctranslate2.specs import TransformerSpec

    marian = _marian(w).cpu().requires_grad_(False)
    model, c = marian.model, marian.config
    spec = TransformerSpec.from_config(
        (c.encoder_layers, c.decoder_layers), c.encoder_attention_heads, pre_norm=False
    )

    def linear(theirs: Any, *parts: Any) -> None:
        theirs.weight, theirs.bias = (
            np.concatenate([getattr(p, x) for p in parts]) for x in ("weight", "bias")
        )

    def norm(theirs: Any, ours: Any) -> None:
        theirs.layer_norm.gamma, theirs.layer_norm.beta = ours.weight.numpy(), ours.bias.numpy()

    table = model.shared.weight.numpy()
    spec.encoder.embeddings[0].weight = spec.decoder.embeddings.weight = table
    spec.decoder.projection.weight = table
    for side, stack in ((spec.encoder, model.encoder), (spec.decoder, model.decoder)):
        side.position_encodings.encodings = stack.embed_positions.weight.numpy()
        for theirs, layer in zip(side.layer, stack.layers, strict=True):
            own = layer.self_attn
            linear(theirs.self_attention.linear[0], own.q_proj, own.k_proj, own.v_proj)
            linear(theirs.self_attention.linear[1], own.out_proj)
            norm(theirs.self_attention, layer.self_attn_layer_norm)
            if cross := getattr(layer, "encoder_attn", None):
                linear(theirs.attention.linear[0], cross.q_proj)
                linear(theirs.attention.linear[1], cross.k_proj, cross.v_proj)
                linear(theirs.attention.linear[2], cross.out_proj)
                norm(theirs.attention, layer.encoder_attn_layer_norm)
            linear(theirs.ffn.linear_0, layer.fc1)
            linear(theirs.ffn.linear_1, layer.fc2)
            norm(theirs.ffn, layer.final_layer_norm)
    names = [*map(str, range(c.vocab_size))]
    spec.register_source_vocabulary(names)
    spec.register_target_vocabulary(names)
    spec.config.unk_token, spec.config.bos_token = "0", "1"
    spec.config.eos_token = spec.config.decoder_start_token = str(w.end_token)
    spec.validate()
    spec.optimize()
    spec.save(folder)


def _padded(rows: Sequence[Sequence[int]], value: int, model: Any) -> torch.Tensor:
    tensors = [*map(torch.tensor, rows)]
    padded = torch.nn.utils.rnn.pad_sequence(tensors, batch_first=True, padding_value=value)
    return padded.to(model.device)
