"""One update of the trainable parameters."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jax.sharding import Mesh
from jaxtyping import Array, Float

from dempt_jax.config.schema import Config
from dempt_jax.data.batch import Batch
from dempt_jax.data.packing import Shape
from dempt_jax.models.kernels.native.packed import is_packed
from dempt_jax.models.precision import in_network_precision
from dempt_jax.models.source import Network, Start, Tree
from dempt_jax.parallel.axes import replicated, trainable_shardings
from dempt_jax.systems.interface import System


@struct.dataclass
class TrainState:
    """Everything that training changes. Frozen weights are not part of it."""

    variables: Tree
    optimizer: optax.OptState

    def count_parameters(self, network: Network) -> tuple[int, int]:
        """Returns the numbers of trainable and of frozen parameters."""
        frozen = sum(x.size for x in jax.tree.leaves(network, is_packed))
        return optax.tree.size(self.variables["params"]), frozen


Metrics = dict[str, Float[Array, ""]]
TrainStep = Callable[[TrainState, Network, Batch], tuple[TrainState, Metrics]]


@in_network_precision
def fold(system: System[Any], network: Network, variables: Tree) -> Tree:
    """Folds the variables into the adapter, and shards it."""
    adapter, mesh = system.fold(network, variables), network.mesh
    if mesh is None:
        return adapter
    return jax.lax.with_sharding_constraint(adapter, system.shardings(mesh, adapter))


def first_state(
    system: System[Any],
    optimizer: optax.GradientTransformation,
    network: Network,
    seed: int,
    start: Start,
) -> Any:
    """Returns a jitted function of the network and the start that makes the first state."""

    @in_network_precision
    def first(network: Network, start: Start) -> TrainState:
        variables = system.init(network, jax.random.key(seed), start)
        return TrainState(variables, optimizer.init(variables["params"]))

    assert network.mesh
    shardings = trainable_shardings(network.mesh, jax.eval_shape(first, network, start))
    return jax.jit(first, out_shardings=shardings)


def loss_and_gradients(
    system: System[Any],
    network: Network,
    variables: Tree,
    batches: Batch,
    smoothing: float = 0.0,
    discount: float = 1.0,
    trims: Sequence[Shape] = (),
) -> tuple[Float[Array, ""], Tree]:
    """Computes the mean loss over the labels of `[micro_batches, rows, slots]`, and its gradient.

    The labels of context sentences count `discount` times in the sum, and fully in the divisor.
    Each micro-batch is cut to the first of the `trims` that it fits, which the last must be.
    """
    labels = jnp.maximum(jnp.count_nonzero(batches.target.segments), 1)
    # Folding is the same for every micro-batch, so it and its gradient run once.
    adapter, unfold = jax.vjp(
        lambda params: fold(system, network, {**variables, "params": params}), variables["params"]
    )

    def share_of_loss(adapter: Tree, batch: Batch) -> Float[Array, ""]:
        weights = jnp.where(batch.earlier, discount, 1.0)
        return -(weights * system.logprobs(network, adapter, batch, smoothing)).sum() / labels

    def differentiate(shape: Shape | None, batch: Batch) -> Tree:
        return jax.value_and_grad(share_of_loss)(adapter, batch.trimmed(shape) if shape else batch)

    def accumulate(total: Tree, batch: Batch) -> tuple[Tree, None]:
        if not trims:
            return optax.tree.add(total, differentiate(None, batch)), None
        first = jnp.array([batch.fits(shape) for shape in trims]).argmax()
        branches = [functools.partial(differentiate, shape) for shape in trims]
        return optax.tree.add(total, jax.lax.switch(first, branches, batch)), None

    zero = jnp.zeros(()), optax.tree.zeros_like(adapter)
    (loss, gradients), _ = jax.lax.scan(accumulate, zero, batches)
    return loss, unfold(gradients)[0]


def make_train_step(
    system: System[Any],
    optimizer: optax.GradientTransformation,
    config: Config,
    mesh: Mesh,
    like: TrainState,
    trims: Sequence[Shape] = (),
) -> TrainStep:
    """Returns the jitted step. The buffers of the state that it is given are donated."""

    @in_network_precision
    def train_step(
        state: TrainState, network: Network, batches: Batch
    ) -> tuple[TrainState, Metrics]:
        params = state.variables["params"]
        smoothing, discount = config.train.label_smoothing, config.context.discount
        loss, gradients = loss_and_gradients(
            system, network, state.variables, batches, smoothing, discount, trims
        )
        updates, optimizer_state = optimizer.update(gradients, state.optimizer, params)
        variables = {**state.variables, "params": optax.apply_updates(params, updates)}
        metrics = {"loss": loss, "gradient_norm": optax.tree.norm(gradients)}
        return TrainState(variables, optimizer_state), metrics

    shardings = trainable_shardings(mesh, like), replicated(mesh)
    return jax.jit(train_step, donate_argnums=0, out_shardings=shardings)
