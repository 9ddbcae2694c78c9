"""Systems that other packages register: MPT's three phases, with a prediction of their own."""

import abc
import functools
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import jax
import jax.numpy as jnp
from flax.traverse_util import flatten_dict
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from dempt_jax.config.parsing import build, flatten
from dempt_jax.config.schema import SystemConfig
from dempt_jax.config.system_names import find_registered
from dempt_jax.data.batch import Batch, Phase
from dempt_jax.errors import DemptError, first_line
from dempt_jax.models.attention import Hidden
from dempt_jax.models.llm.backbone import Backbone
from dempt_jax.models.llm.source import FrozenLlm
from dempt_jax.models.source import Start, Tree
from dempt_jax.systems.common.masks import own_context, same_example
from dempt_jax.systems.common.mixture import Mixture
from dempt_jax.systems.interface import Definition
from dempt_jax.systems.mpt import PHASE_OPTIONS, Mpt

#: The backbone's last states for some tokens, and which of those belong to the example.
Masked = tuple[Float[Array, "tokens width"], Bool[Array, " tokens"]]
State = Float[Array, " width"]


@dataclass(frozen=True)
class CustomSystem(abc.ABC):
    """The base of your own system. A subclass is a frozen dataclass, whose fields are `custom.*`.

    It gets MPT's phases and prompts. Its methods are JAX functions of one example.
    """

    @abc.abstractmethod
    def init(self, key: PRNGKeyArray, width: int) -> dict[str, Any]:
        """Returns the parameters to train, as a dict of arrays that may be nested."""

    @abc.abstractmethod
    def summarise(self, params: dict[str, Any], context: Masked, source: Masked) -> Any:
        """Returns arrays of a fixed size that say what `predict` needs of context and source."""

    @abc.abstractmethod
    def predict(self, params: dict[str, Any], summary: Any, state: State) -> State:
        """Turns the state of one target token into the state that the LM head reads."""


@dataclass(frozen=True)
class _Adapted(Mpt):
    """Runs a `CustomSystem` on packed rows."""

    custom: CustomSystem = field(kw_only=True)

    def init(self, backbone: Backbone, key: PRNGKeyArray, start: Start) -> Tree:
        variables = super().init(backbone, key, start)
        if start.adapter:
            own = start.adapter.get("custom", {})
        else:
            own = self.custom.init(jax.random.split(key)[1], backbone.architecture.width)
        if not _can_be_saved(own):
            raise DemptError(
                f"{type(self.custom).__name__}.init must return a dict of float32 arrays. It may "
                "be nested, and its keys are names without a dot."
            )
        return variables | {"params": variables["params"] | {"custom": own}}

    def fold(self, backbone: Backbone, variables: Tree) -> Tree:
        return super().fold(backbone, variables) | {"custom": variables["params"]["custom"]}

    def summarise(
        self, adapter: Tree, queries: Phase, batch: Batch, context: Hidden, source: Hidden
    ) -> Tree:
        summarise = functools.partial(self.custom.summarise, adapter.get("custom", {}))
        # A row's slots share its states, and differ only in their masks.
        of_row = jax.vmap(summarise, in_axes=((None, 0), (None, 0)))
        return jax.vmap(of_row)(
            (context.astype(jnp.float32), own_context(queries, batch.context)),
            (source.astype(jnp.float32), same_example(queries, batch.source)),
        )

    def predict(self, backbone: Backbone, adapter: Tree, summary: Tree, target: Hidden) -> Mixture:
        predict = functools.partial(self.custom.predict, adapter.get("custom", {}))
        summary = jax.tree.map(
            lambda x: jnp.broadcast_to(x, target.shape[:2] + x.shape[2:]), summary
        )
        states = jax.vmap(jax.vmap(predict))(summary, target.astype(jnp.float32))
        return Mixture(states[:, :, None], (1.0,))


def _can_be_saved(params: Any) -> bool:
    return isinstance(params, dict) and all(
        all(isinstance(name, str) and "." not in name for name in path)
        and getattr(array, "dtype", None) == jnp.float32
        for path, array in flatten_dict(params).items()
    )


@functools.cache
def registered_definition(name: str) -> Definition:
    """Imports the system that an installed package has registered under this name."""
    entry = find_registered(name)
    try:
        cls: Any = entry.load()
    except Exception as error:  # It is another package's code.
        raise DemptError(
            f"The system {name} cannot be loaded from {entry.value}: {first_line(error)}"
        ) from error
    if not (isinstance(cls, type) and issubclass(cls, CustomSystem)):
        raise DemptError(f"The system {name} is {entry.value}, which is no dempt_jax.CustomSystem.")

    def custom(config: SystemConfig) -> CustomSystem:
        return build(cls, config.custom, "custom.")

    return Definition(
        source=FrozenLlm,
        build=lambda config, _: _Adapted(
            config.prompt, config.context.merged, custom=custom(config)
        ),
        options=(*PHASE_OPTIONS, "context.merged"),
        sections=("custom",),
        checked=lambda config: replace(config, custom=flatten(asdict(custom(config)))),
    )
