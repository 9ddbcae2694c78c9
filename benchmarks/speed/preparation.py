"""Makes the workload from the flags."""

import argparse
import itertools
import os
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np

from benchmarks.speed.random_backbone import SHAPES, write_random_backbone
from benchmarks.speed.workload import (
    BATCH_TOKENS,
    CONTEXT_TOKENS,
    POLICIES,
    TransformerWorkload,
    Workload,
)
from dempt_jax import read_documents
from dempt_jax.artifacts.folder import load_model, save_model
from dempt_jax.config.presets import SAMPLE
from dempt_jax.config.schema import ContextConfig
from dempt_jax.data.builder import ExampleBuilder
from dempt_jax.data.corpora import StoredPair
from dempt_jax.decoding.table import token_rules
from dempt_jax.models.llm.loading import find_backbone
from dempt_jax.systems.rules import resolve_system
from dempt_jax.training.config import load_config
from dempt_jax.training.setup import set_up

_LONE_SENTENCES = 8


def data_folder() -> Path:
    """Returns the News-Commentary folder in `DEMPT_DATA` or, if that is unset, the sample's."""
    root = os.environ.get("DEMPT_DATA")
    return Path(root, "news-commentary", "fr-en") if root else SAMPLE


def prepare(args: argparse.Namespace, folder: Path) -> Workload:
    """Saves a DeMPT model in `folder`, and tokenises the documents for all contestants."""
    data, name, platform = data_folder(), args.backbone, jax.default_backend()
    if name in SHAPES:
        name = str(folder / "backbone")
        write_random_backbone(Path(name), SHAPES[args.backbone], [*data.glob("train.*")])
    keys = {
        "backbone.name": name,
        **_data_keys(),
        "context.tokens": CONTEXT_TOKENS,
        "context.policy": "sliding",
        "train.batch_tokens": args.batch_tokens,
    }
    config = load_config("base", keys)
    if args.model:
        model = load_model(args.model, name)
    else:
        # Only the adapter is kept, and a large backbone might not fit a CPU's memory in float32.
        small = {"backbone.dtype": "int8"} if platform == "cpu" else {}
        run, state = set_up(load_config("base", keys | small), folder)
        model = run.model(state)
    decode = model.settings.decode
    if args.backbone in SHAPES:
        # Random weights never end a translation, so the limit is a real translation's length.
        decode = replace(decode, length_ratio=decode.length_ratio / 1.5, length_margin=1)
    settings = replace(
        model.settings, context=ContextConfig(CONTEXT_TOKENS, "shared"), decode=decode
    )
    save_model(replace(model, settings=settings), folder / "model", {})

    documents = _documents(args, platform)
    tokens, framing = [*map(model.tokenizer.encode_sentences, documents)], settings.text.framing
    corpus = StoredPair.read("data.train", config.data.train)
    vocabulary = token_rules(model)
    sentences = itertools.chain(*read_documents(data / "valid.fr"))
    lone = sorted(sentences, key=lambda sentence: abs(len(sentence.split()) - 20))[:_LONE_SENTENCES]
    return Workload(
        folder=folder,
        backbone=find_backbone(name, settings.backbone.revision).folder,
        model=folder / "model",
        platform=platform,
        keys=keys,
        train_examples=list(
            corpus.examples(
                model.tokenizer, ExampleBuilder(config.context, framing), config.data.max_tokens
            )
        ),
        documents=documents,
        test_examples={
            policy: ExampleBuilder(ContextConfig(CONTEXT_TOKENS, policy), framing).from_documents(
                tokens
            )
            for policy in POLICIES
        },
        lone_examples={
            sentence: ExampleBuilder(config.context, framing).from_documents([[own]])[0]
            for sentence, own in zip(lone, model.tokenizer.encode_sentences(lone), strict=True)
        },
        decode=decode,
        prompt_length=settings.prompt.length,
        start_token=framing.target_start,
        end_tokens=vocabulary.ends.tolist(),
        banned_tokens=np.flatnonzero(vocabulary.banned).tolist(),
        steps=args.steps or (1 if platform == "cpu" else 20),
        sequences=args.sequences,
        peer_batch=args.peer_batch or (16 if platform == "cpu" else 32),
        llama_cpp=args.llama_cpp,
        peer_slots=args.peer_slots or min(2048 if platform == "cpu" else 4096, args.batch_tokens),
        batch_tokens=args.batch_tokens,
    )


def prepare_transformer(args: argparse.Namespace, folder: Path) -> TransformerWorkload:
    """Saves an untrained Transformer-base in `folder`, and tokenises the documents for it."""
    platform, keys = jax.default_backend(), _data_keys()
    config = resolve_system(load_config("transformer", keys))
    run, state = set_up(config, folder)
    model = run.model(state)
    save_model(model, folder / "model", {})
    corpus, tokenizer = StoredPair.read("data.train", config.data.train), model.tokenizer
    tokens = [*map(tokenizer.encode_sentences, _documents(args, platform))]
    return TransformerWorkload(
        folder=folder,
        model=folder / "model",
        platform=platform,
        keys=keys,
        train_examples=list(
            corpus.examples(tokenizer, model.example_builder, config.data.max_tokens)
        ),
        test_examples=model.example_builder.from_documents(tokens),
        end_token=tokenizer.eos,
        banned_tokens=sorted(tokenizer.control),
        steps=args.steps or (1 if platform == "cpu" else 20),
        peer_batch=args.peer_batch or 32,
    )


def _data_keys() -> dict[str, object]:
    return {
        "data.source_lang": "fr",
        "data.target_lang": "en",
        "data.train.source": str(data_folder() / "train.fr"),
        "data.train.target": str(data_folder() / "train.en"),
        "train.batch_tokens": BATCH_TOKENS,
    }


def _documents(args: argparse.Namespace, platform: str) -> list[list[str]]:
    wanted, documents = args.sentences or (96 if platform == "cpu" else 2048), []
    for document in itertools.cycle(read_documents(data_folder() / "valid.fr")):
        documents.append(list(document)[: wanted - sum(map(len, documents))])
        if sum(map(len, documents)) == wanted:
            break
    return documents
