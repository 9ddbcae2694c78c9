"""The three parts of a system: its `Definition`, its `System` and its `Stepper`.

`System` and `Stepper` are frozen dataclasses of pure functions, so that `jit` can take them as
static arguments. They keep only the config keys that they read, so that a change to any other key
causes no compilation.
"""

import abc
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, Protocol, Self, TypeVar, runtime_checkable

from jax.sharding import Mesh
from jaxtyping import Array, Float, Int, PRNGKeyArray

from dempt_jax.config.schema import Config, DecodeConfig, SystemConfig
from dempt_jax.data.batch import Batch
from dempt_jax.data.builder import ExampleBuilder
from dempt_jax.data.examples import Example, Grouping
from dempt_jax.models.attention import KV, Hidden
from dempt_jax.models.lanes import Lanes
from dempt_jax.models.llm.architecture import Architecture
from dempt_jax.models.source import ModelSource, Network, Start, Tree
from dempt_jax.parallel.axes import trainable_shardings
from dempt_jax.text.framing import Framing

PerRow = Int[Array, " batch"]
PerBeam = Int[Array, "batch beam"]
Probabilities = Float[Array, "batch beam vocab"]
Logprobs = Float[Array, "rows target_slots"]
N = TypeVar("N", bound=Network)


class RateGroup(NamedTuple):
    """Parameters whose learning rate is multiplied by `factor`, chosen by their path."""

    factor: float
    includes: Callable[[list[str]], bool]


class Move(NamedTuple):
    """One step of a search: hypothesis `parents[b, k]` is extended by `tokens[b, k]`."""

    tokens: PerBeam
    parents: PerBeam
    lanes: Lanes | None = None


class ContextStates(NamedTuple):
    """The final states and the KV of C's tokens."""

    hidden: Hidden
    kv: KV


class Stepper(abc.ABC, Generic[N]):
    """How a system searches: it encodes a source, starts a state, and steps it token by token."""

    @property
    def keeps_context(self) -> bool:
        """Whether T attends to C, whose keys and values the search must then keep."""
        return False

    @property
    def uses_lanes(self) -> bool:
        """Whether `step` saves the work of hypotheses without a lane."""
        return False

    def approximated(self, config: DecodeConfig) -> Self:
        """Returns a stepper that makes those approximations of `config` which apply to it."""
        return self

    @abc.abstractmethod
    def encode(self, network: N, adapter: Tree, batch: Batch, /) -> Tree:
        """Computes what the search needs of each input token, as arrays `[rows, slots, ...]`.

        The slots are those of S, after those of C if it `keeps_context`.
        """

    @abc.abstractmethod
    def start(self, encoded: Tree, lengths: PerRow, beam: int, slots: int) -> Tree:
        """Makes the first state from `encode`'s arrays, with one sentence in each row.

        The state's arrays have the rows first, or second in a `KV`. Padding them with zeros to the
        shapes of more `slots` must change no result, and nor must cutting them to `slots_needed`.
        """

    def prepare(self, network: N, adapter: Tree, /) -> Tree:
        """Returns the adapter as `step` takes it. This runs once for many steps."""
        return adapter

    @abc.abstractmethod
    def step(
        self, network: N, adapter: Tree, state: Tree, move: Move, /
    ) -> tuple[Probabilities, Tree]:
        """Extends the hypotheses by a token each, and predicts the next.

        If the move has lanes, the probabilities come packed. The step may then write only to KV
        slots that no parent sees, so that putting back the state's other arrays undoes it.
        """

    @abc.abstractmethod
    def slots_needed(self, state: Tree, tokens: int) -> PerRow:
        """Counts the KV slots that each row needs in order to take in `tokens` more."""

    def slots_to_start(self, length: int) -> int:
        """Counts the KV slots that `start` needs for a sentence of `length` encoded slots."""
        return length

    def sentence_limits(self, example: Example) -> list[int] | None:
        """Returns each target sentence's token limit, if the system has its own rule for that."""
        return None


class System(abc.ABC, Generic[N]):
    """What a system computes.

    *Variables* are what training holds: `params`, which it updates, and `constants`. The *adapter*
    is what they fold into: the tensors of the model folder, and all that running the model needs.
    """

    @abc.abstractmethod
    def init(self, network: N, key: PRNGKeyArray, start: Start, /) -> Tree:
        """Initialises the variables."""

    @abc.abstractmethod
    def fold(self, network: N, variables: Tree, /) -> Tree:
        """Computes the adapter from the variables."""

    @abc.abstractmethod
    def logprobs(
        self, network: N, adapter: Tree, batch: Batch, /, smoothing: float = 0.0
    ) -> Logprobs:
        """Scores each label, with label smoothing if asked. Unused slots get 0."""

    @abc.abstractmethod
    def stepper(self) -> Stepper[N]: ...

    def rate_groups(self, config: Config) -> list[RateGroup]:
        """Returns the optimiser's groups. Checkpoints record their number, so it cannot change."""
        return [RateGroup(1.0, lambda path: True)]

    def shardings(self, mesh: Mesh, adapter: Tree) -> Tree:
        """Says how the adapter is split over the devices."""
        return trainable_shardings(mesh, adapter)

    def merge(self, network: N, adapter: Tree, /) -> tuple[N, Tree]:
        """Returns a network and an adapter that compute the same faster. It runs outside `jit`."""
        return network, adapter


def _usual_grouping(config: SystemConfig, training: bool) -> Grouping:
    return "windows" if config.context.many_to_many else "context"


@dataclass(frozen=True, kw_only=True)
class Definition:
    """What a system is: the facts that are needed before it has any arrays."""

    source: type[ModelSource]
    build: Callable[[SystemConfig, Framing], System[Any]]
    #: The config keys of features that this system has and some other system lacks.
    options: tuple[str, ...] = ()
    #: The `context` keys whose values the system fixes, and its defaults for keys left unset.
    fixed_context: Mapping[str, Any] = field(default_factory=dict)
    default_context: Mapping[str, Any] = field(default_factory=lambda: {"many_to_many": False})
    #: Which of the sections `heads`, `lora`, `transformer` and `custom` its `model.json` has.
    sections: tuple[str, ...] = ()
    #: How often it runs the LM head for one label.
    lm_heads: int = 1
    #: Says how sentences are grouped, given the config and whether the examples are for training.
    grouping: Callable[[SystemConfig, bool], Grouping] = _usual_grouping
    #: Adds its own cues to the model source's framing of a single sentence.
    frame: Callable[[Framing, SystemConfig, Any], Framing] = lambda framing, *_: framing
    #: Gives the config of a first stage of training, if it has one, and that of the main stage.
    stages: Callable[[Config], tuple[Config | None, Config]] = lambda config: (None, config)
    #: Refuses values that only this system cannot take, and fills in its own section.
    checked: Callable[[Any], Any] = lambda config: config
    #: Fills in the keys that `model.json` leaves to the shapes of the adapter's tensors.
    sized_by: Callable[[SystemConfig, Tree], SystemConfig] = lambda config, _: config

    def example_builder(
        self, config: SystemConfig, framing: Framing, training: bool = False
    ) -> ExampleBuilder:
        """Makes the builder that turns documents into this system's examples."""
        grouping, positions = self.grouping(config, training), self.source.max_positions(config)
        return ExampleBuilder(config.context, framing, config.seed, grouping, positions)


class Peft(NamedTuple):
    """A system's part of `adapter_config.json`, and the tensors that go with it."""

    config: dict[str, Any]
    tensors: dict[str, Any]


@runtime_checkable
class ExtendsContext(Protocol):
    """Optional: a stepper that can run C a stretch at a time, so that a start of it can be kept."""

    def read_context(
        self,
        network: Any,
        adapter: Tree,
        past: ContextStates,
        tokens: Int[Array, "1 tokens"],
        start: Int[Array, ""],
    ) -> ContextStates:
        """Runs the tokens after the first `start` of `past`, and writes them in the next slots."""

    def encode_after(
        self, network: Any, adapter: Tree, batch: Batch, context: ContextStates
    ) -> Tree:
        """Does as `Stepper.encode`, for one example whose C has been read into as many slots."""


@runtime_checkable
class ExportsPeft(Protocol):
    """Optional: a system on a frozen LLM that the PEFT library can run."""

    def peft(self, architecture: Architecture, adapter: Tree) -> Peft | None:
        """Converts the adapter, or returns `None` if PEFT cannot run this variant."""


@runtime_checkable
class ListsAttention(Protocol):
    """Optional: a system whose attention `dempt analyze` can measure."""

    def attention_sites(self) -> list[tuple[str, str]]:
        """Names the phases of the queries and keys of each attention that `logprobs` traces.

        `("S", "CS")` says that S attends to any prompt, then to C and to itself.
        """
