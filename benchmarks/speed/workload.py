"""What every contestant is given: one backbone, one adapter and the same tokenised documents."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dempt_jax.config.schema import DecodeConfig
from dempt_jax.data.examples import Example

#: A contestant yields the figures of a round each time it is asked. `value` is the main one.
Rounds = Iterator[dict[str, Any]]

POLICIES = ("sliding", "shared", "disjoint")
CONTEXT_TOKENS = 256
BATCH_TOKENS = 4096
#: The lengths in greedy generation: of each source, not counting the prompt, and of each output.
GREEDY_SOURCE, GREEDY_OUTPUT = 64, 32
#: The length of the text in the measures of reading.
READ_TOKENS = 512
#: The matrix products by which a library's rate is judged, as (rows, inner, columns).
MATRIX_SHAPES = {"cpu": [(2048, 576, 1536), (2048, 2048, 2048)], "other": [(8192, 8192, 8192)]}


@dataclass(frozen=True)
class Workload:
    """The inputs of the DeMPT measures, as plain data, so that a peer's process loads no JAX."""

    #: A folder for temporary files.
    folder: Path
    backbone: Path
    model: Path
    platform: str
    #: The config keys of a training run.
    keys: dict[str, Any]
    train_examples: list[Example]
    #: The sentences to translate, and their examples under each context policy.
    documents: list[list[str]]
    test_examples: dict[str, list[Example]]
    #: Sentences of about 20 words, each with its example, to be translated one at a time.
    lone_examples: dict[str, Example]
    decode: DecodeConfig
    prompt_length: int
    start_token: int
    end_tokens: list[int]
    banned_tokens: list[int]
    #: Training steps in a round, and sequences in greedy generation.
    steps: int
    sequences: int
    #: How many sentences PyTorch searches at once, and the padded tokens in its micro-batches.
    peer_batch: int
    peer_slots: int
    batch_tokens: int
    llama_cpp: str


#: Untrained weights never end a translation, so every contestant writes this many tokens.
TRANSFORMER_OUTPUT = 32


@dataclass(frozen=True)
class TransformerWorkload:
    """The inputs of the Transformer-base measures. `model` is a folder with untrained weights."""

    folder: Path
    model: Path
    platform: str
    keys: dict[str, Any]
    train_examples: list[Example]
    test_examples: list[Example]
    end_token: int
    banned_tokens: list[int]
    steps: int
    peer_batch: int
