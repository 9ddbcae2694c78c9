"""The interface through which training and loading use either kind of model."""

import abc
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol, Self, runtime_checkable

import jax
import jax.numpy as jnp
from jax.sharding import Mesh
from jaxtyping import Int

from dempt_jax.config.schema import BackboneIdentity, Config, SystemConfig, TransformerConfig
from dempt_jax.data.corpora import Corpus
from dempt_jax.data.examples import Examples
from dempt_jax.models.shape import ModelShape
from dempt_jax.text.framing import Framing
from dempt_jax.text.languages import Languages
from dempt_jax.text.tokenizer import Tokenizer

#: Nested dicts of arrays.
Tree = Any


@runtime_checkable
class Network(Protocol):
    """The model that a system runs: a pytree of the frozen weights, so that `jit` can take it."""

    @property
    def architecture(self) -> ModelShape: ...
    @property
    def dtype(self) -> jnp.dtype: ...
    @property
    def cache_dtype(self) -> jnp.dtype:
        """The type in which a search keeps its keys and values."""

    @property
    def mesh(self) -> Mesh | None: ...
    @property
    def quantizable(self) -> bool:
        """Whether `backbone.dtype=int8` would make it smaller."""

    def configured(self, **options: Any) -> Self:
        """Returns the same network with another `remat` or `dtype`."""


class Start(NamedTuple):
    """What the trainable parameters start from: an adapter, a text for the prompts, or neither."""

    instruction: Int[Any, " q"] | None = None
    adapter: Tree = None


class SavedSource(NamedTuple):
    """What a model folder records of its source."""

    folder: Path
    identity: BackboneIdentity
    transformer: TransformerConfig
    framing: Framing


class ModelSource(abc.ABC):
    """Supplies a model's tokeniser, costs and weights. It reads no weights before `load`."""

    architecture: ModelShape
    tokenizer: Tokenizer

    @classmethod
    @abc.abstractmethod
    def for_training(
        cls, config: Config, corpora: Sequence[Corpus], saved: SavedSource | None
    ) -> Self:
        """Makes the source for a run. `saved` describes the model in `train.init_from`."""

    @classmethod
    @abc.abstractmethod
    def for_saved(cls, saved: SavedSource, backbone_name: str | None) -> Self:
        """Makes the source of a model folder. `backbone_name` is the value of `--backbone`."""

    @staticmethod
    @abc.abstractmethod
    def planned_architecture(config: Config) -> ModelShape:
        """Returns the shape that a run's model would have, without reading weights or text."""

    @staticmethod
    @abc.abstractmethod
    def abstract(
        architecture: Any, dtype: str, mesh: Mesh | None = None, platform: str | None = None
    ) -> Network:
        """Returns the network with shapes and shardings in place of its weights."""

    @staticmethod
    @abc.abstractmethod
    def fingerprint(name: str) -> str:
        """Returns the fingerprint that `load` would give the pretrained weights of this name."""

    @staticmethod
    def max_positions(config: SystemConfig) -> int | None:
        """Returns the length of the longest sequence that the model reads, if it has a limit."""
        return None

    @abc.abstractmethod
    def framing(self, config: Config, languages: Languages, several_targets: bool) -> Framing:
        """Returns the cue tokens around one sentence.

        With `several_targets`, the cues name the target language.
        """

    @abc.abstractmethod
    def load(self, dtype: str, mesh: Mesh) -> tuple[Network, BackboneIdentity]:
        """Puts the network on the devices, and returns it with the identity of its weights."""

    @abc.abstractmethod
    def start(
        self, config: Config, languages: Sequence[Languages], corpora: Sequence[Examples]
    ) -> Start:
        """Returns what the parameters start from, in a run that continues no saved model."""

    def few_shot_start(
        self, config: Config, corpora: Sequence[Corpus], framings: Sequence[Framing]
    ) -> Start | None:
        """Returns the start that `prompt.shots` asks for, in place of `start`, if it applies."""
        return None

    def files(self) -> dict[str, bytes]:
        """Returns the files that a model folder needs for `for_saved`, by name."""
        return {}


#: The types that keep a backbone's matrices as integers, and their bits.
QUANTIZED = {"int8": 8, "int4": 4}


def compute_dtype(name: str, platform: str | None = None) -> jnp.dtype:
    """Resolves `auto` and the `QUANTIZED` types to float32 on a CPU, and to bfloat16 elsewhere."""
    if name in ("auto", *QUANTIZED):
        name = "float32" if (platform or jax.default_backend()) == "cpu" else "bfloat16"
    return jnp.dtype(name)
