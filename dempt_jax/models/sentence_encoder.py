"""Embeds sentences with a BERT and mean pooling, as Sentence-Transformers does."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import tokenizers
from jaxtyping import Array, Float, Int

from dempt_jax.errors import DemptError, first_line
from dempt_jax.models.hub import find_snapshot
from dempt_jax.models.tensors import list_tensors

#: The most tokens that are encoded together. Sentence encoders are trained on about as many.
_SLOTS = 128

#: A module's `weight` and `bias`, and a layer's modules by Hugging Face's names.
Module = tuple[Float[Array, "..."], Float[Array, " outputs"]]
Layer = dict[str, Module]


@dataclass(frozen=True)
class BertShape:
    """The sizes in a BERT's `config.json`."""

    vocab: int
    width: int
    inner: int
    layers: int
    heads: int
    positions: int
    epsilon: float

    @classmethod
    def read(cls, config: Mapping[str, Any], name: str) -> "BertShape":
        positions = config.get("position_embedding_type", "absolute")
        if (config["model_type"], config.get("hidden_act"), positions) != _SUPPORTED:
            raise DemptError(f"{name} is not a BERT with GELU and absolute positions.")
        return cls(
            vocab=config["vocab_size"],
            width=config["hidden_size"],
            inner=config["intermediate_size"],
            layers=config["num_hidden_layers"],
            heads=config["num_attention_heads"],
            positions=config["max_position_embeddings"],
            epsilon=config["layer_norm_eps"],
        )

    def modules(self) -> dict[str, tuple[int, ...]]:
        """Returns the shape of the stored weight of each module in a layer."""
        square = self.width, self.width
        return {
            "attention.self.query": square,
            "attention.self.key": square,
            "attention.self.value": square,
            "attention.output.dense": square,
            "attention.output.LayerNorm": (self.width,),
            "intermediate.dense": (self.inner, self.width),
            "output.dense": (self.width, self.inner),
            "output.LayerNorm": (self.width,),
        }


_SUPPORTED = "bert", "gelu", "absolute"


class SentenceEncoder:
    """A BERT from a folder or the Hugging Face Hub. Call it with sentences for their embeddings."""

    def __init__(self, name: str) -> None:
        snapshot = find_snapshot(name, None, BertShape.read)
        self._shape = shape = snapshot.architecture
        self._slots = min(_SLOTS, shape.positions)
        self._rows = 4 if jax.default_backend() == "cpu" else 32
        self._tokenizer = _load_tokenizer(snapshot.folder / "tokenizer.json", self._slots)
        if self._tokenizer.get_vocab_size() > shape.vocab:
            raise DemptError(f"The tokeniser of {name} has more tokens than the model.")
        tensors = list_tensors(snapshot.weight_files(), "bert.")

        def tensor(key: str, *sizes: int) -> Float[np.ndarray, "..."]:
            if key not in tensors or tensors[key].shape[-len(sizes) :] != sizes:
                raise DemptError(f"{name} has no tensor {key} that fits its config.json.")
            return tensors[key].mapped()

        def module(key: str, sizes: tuple[int, ...]) -> Module:
            weight, bias = tensor(f"{key}.weight", *sizes), tensor(f"{key}.bias", sizes[0])
            return jnp.asarray(weight.T, jnp.float32), jnp.asarray(bias, jnp.float32)

        # The word embeddings are most of the weights. They stay on disk, and few are ever read.
        self._words = tensor("embeddings.word_embeddings.weight", shape.vocab, shape.width)
        places = tensor("embeddings.position_embeddings.weight", shape.positions, shape.width)
        kinds = tensor("embeddings.token_type_embeddings.weight", shape.width)
        self._places = places.astype(np.float32) + kinds[0].astype(np.float32)
        self._norm = module("embeddings.LayerNorm", (shape.width,))
        self._layers = [
            {key: module(f"encoder.layer.{n}.{key}", s) for key, s in shape.modules().items()}
            for n in range(shape.layers)
        ]

    def __call__(self, sentences: Sequence[str]) -> Float[np.ndarray, "sentences width"]:
        """Returns the mean of each sentence's final states. A long one is encoded in parts."""
        encodings = self._tokenizer.encode_batch(list(sentences))
        parts = [
            (n, p.ids) for n, whole in enumerate(encodings) for p in (whole, *whole.overflowing)
        ]
        rows = _pack([len(ids) for _, ids in parts], self._slots)
        sums = np.zeros((len(sentences), self._shape.width), np.float32)
        counts = np.zeros((len(sentences), 1), np.float32)
        for first in range(0, len(rows), self._rows):
            inputs = np.zeros((self._rows, self._slots, self._shape.width), np.float32)
            owners = np.full((self._rows, self._slots), -1, np.int32)
            batch = rows[first : first + self._rows]
            for row, members in enumerate(batch):
                start = 0
                for part in members:
                    ids = parts[part][1]
                    slots = slice(start, start := start + len(ids))
                    inputs[row, slots] = self._words[ids] + self._places[: len(ids)]
                    owners[row, slots] = part
            states = self._states(inputs, owners)
            for part in (part for members in batch for part in members):
                sentence, ids = parts[part]
                sums[sentence] += states[owners == part].sum(0)
                counts[sentence] += len(ids)
        return sums / np.maximum(counts, 1)

    def _states(
        self, inputs: Float[np.ndarray, "rows slots width"], owners: Int[np.ndarray, "rows slots"]
    ) -> Float[np.ndarray, "rows slots width"]:
        with jax.default_matmul_precision("highest"):
            states = _layer_norm(self._norm, jnp.asarray(inputs), self._shape.epsilon)
            for layer in self._layers:
                states = _layer(layer, states, jnp.asarray(owners), self._shape)
        return np.asarray(states)


def _load_tokenizer(path: Path, slots: int) -> tokenizers.Tokenizer:
    try:
        tokenizer = tokenizers.Tokenizer.from_file(str(path))
    except Exception as error:  # The library raises nothing more specific.
        raise DemptError(f"Cannot read {path} ({first_line(error)}).") from error
    tokenizer.no_padding()
    tokenizer.enable_truncation(slots)
    tokenizer.encode_special_tokens = True  # Text such as `</s>` is no control token.
    return tokenizer


def _pack(lengths: Sequence[int], slots: int) -> list[list[int]]:
    """Groups sequences into rows of `slots` tokens, by best fit with the longest first."""
    rows: list[list[int]] = []
    by_room: list[list[list[int]]] = [[] for _ in range(slots + 1)]
    for index in sorted(range(len(lengths)), key=lambda index: -lengths[index]):
        room = next((room for room in range(lengths[index], slots) if by_room[room]), slots)
        if room == slots:
            rows.append(row := [])
        else:
            row = by_room[room].pop()
        row.append(index)
        by_room[room - lengths[index]].append(row)
    return rows


@functools.partial(jax.jit, static_argnames="epsilon")
def _layer_norm(
    module: Module, x: Float[Array, "... width"], epsilon: float
) -> Float[Array, "... width"]:
    centred = x - x.mean(-1, keepdims=True)
    variance = jnp.square(centred).mean(-1, keepdims=True)
    return centred * jax.lax.rsqrt(variance + epsilon) * module[0] + module[1]


@functools.partial(jax.jit, static_argnames="shape")
def _layer(
    layer: Layer,
    states: Float[Array, "rows slots width"],
    owners: Int[Array, "rows slots"],
    shape: BertShape,
) -> Float[Array, "rows slots width"]:
    """Runs one BERT layer. A token attends only to the tokens that have the same owner."""

    def dense(name: str, x: Float[Array, "tokens inputs"]) -> Float[Array, "tokens outputs"]:
        return x @ layer[name][0] + layer[name][1]

    x = states.reshape(-1, shape.width)
    query, key, value = (
        dense(f"attention.self.{name}", x).reshape(*owners.shape, shape.heads, -1).swapaxes(1, 2)
        for name in ("query", "key", "value")
    )
    logits = query @ key.swapaxes(2, 3) * query.shape[-1] ** -0.5
    visible = owners[:, None, :, None] == owners[:, None, None, :]
    attended = jax.nn.softmax(jnp.where(visible, logits, -1e30)) @ value
    x += dense("attention.output.dense", attended.swapaxes(1, 2).reshape(x.shape))
    x = _layer_norm(layer["attention.output.LayerNorm"], x, shape.epsilon)
    x += dense("output.dense", jax.nn.gelu(dense("intermediate.dense", x), approximate=False))
    return _layer_norm(layer["output.LayerNorm"], x, shape.epsilon).reshape(states.shape)
