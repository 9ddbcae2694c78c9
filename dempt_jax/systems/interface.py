"""What the trainer, the scorer and the decoder ask of a system."""

import abc
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

from jaxtyping import Array, Float, Int, PRNGKeyArray

from dempt_jax.backbones.architecture import Architecture
from dempt_jax.backbones.base import Backbone
from dempt_jax.config.schema import Config, SystemConfig
from dempt_jax.corpus.batch import Batch
from dempt_jax.corpus.examples import Example
from dempt_jax.corpus.framing import Framing
from dempt_jax.corpus.reading import Cut, Reading

Tree = Any
PerBeam = Int[Array, "batch beam"]


class Start(NamedTuple):
    """What training starts from: an earlier adapter, or else a text for the prompts, or neither."""

    instruction: Int[Any, " q"] | None = None
    adapter: Tree = None


class Peft(NamedTuple):
    """The system's part of `adapter_config.json`, and the tensors that go with it."""

    config: dict[str, Any]
    tensors: dict[str, Any]


class System(abc.ABC):
    """Pure functions on a frozen dataclass, so that `jit` can take it as a static argument.

    *Variables* are what training holds: `params`, which it updates, and `constants`. The *adapter*
    is what they fold into: the tensors of the model folder, and all that running the model needs.
    """

    #: The keys that switch on something that this system can do and another cannot.
    options: ClassVar[tuple[str, ...]] = ()
    #: The values of `context` keys that are part of the system's definition.
    fixed_context: ClassVar[Mapping[str, Any]] = {}
    #: Those that it takes for `context` keys that are not set.
    default_context: ClassVar[Mapping[str, Any]] = {"many_to_many": False}
    #: Whether it is an adapter on a frozen backbone. If not, the backbone is only its settings.
    frozen: ClassVar[bool] = True

    @classmethod
    @abc.abstractmethod
    def of(cls, config: SystemConfig, framing: Framing) -> "System":
        """Keeps only what it reads, so that other keys cause no compilation."""

    @classmethod
    def reading(cls, config: SystemConfig, framing: Framing, training: bool = False) -> Reading:
        """How documents become its examples."""
        cut: Cut = "windows" if config.context.many_to_many else "context"
        return Reading(config.context, framing, config.seed, cut)

    @classmethod
    def frame(cls, framing: Framing, config: SystemConfig, tokenizer: Any) -> Framing:
        """Its framing, given the one that the backbone has for a single sentence."""
        return framing

    @classmethod
    def stages(cls, config: Config) -> tuple[Config | None, Config]:
        """A run whose model this one must continue, if any, and this one."""
        return None, config

    def sentence_limits(self, example: Example) -> list[int] | None:
        """The most tokens of each sentence of its translation, if it has a rule of its own."""
        return None

    @property
    def keeps_context(self) -> bool:
        """Whether T attends to C, whose slots decoding must then keep."""
        return False

    @abc.abstractmethod
    def init(self, backbone: Backbone, key: PRNGKeyArray, start: Start) -> Tree:
        """The variables."""

    @abc.abstractmethod
    def fold(self, backbone: Backbone, variables: Tree) -> Tree:
        """The adapter."""

    def merge(self, backbone: Backbone, adapter: Tree) -> tuple[Backbone, Tree]:
        """A backbone and an adapter that give the same results faster. Called outside `jit`."""
        return backbone, adapter

    def peft(self, architecture: Architecture, adapter: Tree) -> Peft | None:
        """The adapter as PEFT has it, if PEFT can run the system."""
        return None

    @abc.abstractmethod
    def logprobs(
        self, backbone: Backbone, adapter: Tree, batch: Batch, smoothing: float = 0.0
    ) -> Float[Array, "rows target_slots"]:
        """Each label's log-probability, label-smoothed if asked, and 0 in unused slots."""

    @abc.abstractmethod
    def attention_sites(self) -> list[tuple[str, str]]:
        """For each attention that `logprobs` traces, in order: the phases of its queries and keys.

        `("S", "CS")` says that S attends to any prompt, then to C and to itself.
        """

    @abc.abstractmethod
    def encode(self, backbone: Backbone, adapter: Tree, batch: Batch) -> Tree:
        """What decoding needs of each token, as arrays `[rows, slots, ...]`.

        The slots are those of S, after those of C if the system `keeps_context`.
        """

    @abc.abstractmethod
    def start(self, encoded: Tree, lengths: Int[Array, " batch"], beam: int, slots: int) -> Tree:
        """The first decoding state, from `encode`'s arrays with one sentence a row.

        Its arrays have the rows first, or second in a `KV`. Padding them with zeros to the shapes
        that more `slots` would give changes no result, and nor does cutting them to the `extent`.
        """

    @abc.abstractmethod
    def extent(self, state: Tree) -> Int[Array, " batch"]:
        """The cache slots that each row takes up. A step adds at most one for each beam."""

    def first_extent(self, length: int) -> int:
        """The slots that `start` needs for a sentence of which `encode` gave so many."""
        return length

    @abc.abstractmethod
    def step(
        self, backbone: Backbone, adapter: Tree, state: Tree, tokens: PerBeam, parents: PerBeam
    ) -> tuple[Float[Array, "batch beam vocab"], Tree]:
        """Extends hypothesis `parents[b, k]` by `tokens[b, k]`, and gives the next
        token's probabilities.
        """
