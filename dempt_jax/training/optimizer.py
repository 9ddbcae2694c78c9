"""AdamW and its learning-rate schedule."""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, ArrayLike, Float

from dempt_jax.config.schema import Config, TrainConfig
from dempt_jax.models.source import Tree
from dempt_jax.systems.interface import RateGroup, System


def make_schedule(config: TrainConfig, steps: int) -> optax.Schedule:
    """Makes a schedule that warms up, then decays. No step has the rate 0."""
    warmup = config.warmup_steps or max(1, round(config.warmup * steps))

    def schedule(updates_done: ArrayLike) -> Float[Array, ""]:
        step = jnp.asarray(updates_done) + 1
        logarithmic = config.warmup_shape == "log"
        rise = jnp.log1p(step) / jnp.log1p(warmup) if logarithmic else step / warmup
        fall = (steps + 1 - step) / max(steps + 1 - warmup, 1)
        fall = fall if config.decay == "linear" else jnp.sqrt(warmup / step)
        return config.learning_rate * jnp.where(step <= warmup, rise, fall)

    return schedule


def make_optimizer(config: Config, system: System[Any], steps: int) -> optax.GradientTransformation:
    """Chains clipping, AdamW, and a rate factor for each of the system's groups."""

    def scale(group: RateGroup) -> optax.GradientTransformation:
        def mask(params: Tree) -> Tree:
            return jax.tree.map_with_path(
                lambda path, _: group.includes([p.key for p in path]), params
            )

        return optax.masked(optax.scale(group.factor), mask)

    train = config.train
    return optax.chain(
        optax.clip_by_global_norm(train.clip_norm) if train.clip_norm else optax.identity(),
        optax.adamw(make_schedule(train, steps), 0.9, train.beta2, weight_decay=train.weight_decay),
        *map(scale, system.rate_groups(config)),
    )
