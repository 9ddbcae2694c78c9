"""Finds the memory that a training run needs, by compiling its step on shapes alone."""

import math
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from dempt_jax.config.schema import Config
from dempt_jax.data.shapes import default_shape
from dempt_jax.models.source import Start
from dempt_jax.parallel.devices import bytes_on_a_device
from dempt_jax.parallel.kinds import Device
from dempt_jax.systems import SYSTEMS
from dempt_jax.systems.rules import resolve_for_training
from dempt_jax.text.framing import Framing
from dempt_jax.training.batches import rows_in_a_step
from dempt_jax.training.optimizer import make_optimizer
from dempt_jax.training.setup import fit_config
from dempt_jax.training.step import TrainState, first_state, make_train_step
from dempt_jax.training.step_layout import StepLayout, choose_layout


@dataclass(frozen=True)
class MemoryPlan:
    """The step that `train` would run, with arguments that have shapes and shardings only."""

    layout: StepLayout
    rows: int
    step: Any
    state: TrainState
    #: The FLOPs of a step's matrix products, those of its empty rows included.
    flops: int

    @classmethod
    def of(cls, config: Config, device: Device) -> "MemoryPlan":
        """Plans a run on devices of the kind `device`. Those at hand stand in for them."""
        config = resolve_for_training(config)
        definition, framing = SYSTEMS[config.system], Framing(0, 1, separator=2, mask=3)
        architecture = definition.source.planned_architecture(config)
        # The mean length of a sentence changes no shape, so any will do.
        config = fit_config(definition.stages(config)[1], architecture, lambda: 1)
        shape = default_shape(config.context, definition.grouping(config, True))
        rows = rows_in_a_step(config, shape)
        layout = choose_layout(config, architecture, device, shape, rows)
        system = definition.build(config, framing)
        optimizer = make_optimizer(config, system, config.train.steps or 1000)
        text = np.zeros(config.prompt.length, np.int32) if config.prompt.init == "text" else None
        first = first_state(system, optimizer, layout.network, config.seed, Start(text))
        state = first.eval_shape(layout.network, Start(text))
        step = make_train_step(system, optimizer, config, layout.mesh, state)
        padded_rows = math.prod(layout.arrays([]).labels.shape[:2])
        flops = padded_rows * architecture.training_flops(shape, definition.lm_heads)
        return cls(layout, rows, step, state, flops)

    def compile(self) -> jax.stages.Compiled:
        """Compiles the step for the CPU, with the array sizes that an accelerator would have.

        The CPU's compiler widens bfloat16 to float32. So float16 stands in, and the pass that
        would widen its products is turned off.
        """

        def narrow(dtype: Any) -> Any:
            return jnp.dtype("float16") if dtype == jnp.bfloat16 else dtype

        network = jax.tree.map(lambda x: x.update(dtype=narrow(x.dtype)), self.layout.network)
        network = network.configured(dtype=narrow(network.dtype))
        lowered = self.step.lower(self.state, network, self.layout.arrays([]))
        return lowered.compile({"xla_disable_hlo_passes": "change-op-data-type"})

    def memory(self, compiled: jax.stages.Compiled) -> dict[str, int]:
        """Returns the bytes that each part takes on one device."""
        analysis: Any = compiled.memory_analysis()
        unshared = analysis.output_size_in_bytes - analysis.alias_size_in_bytes
        return {
            "backbone": bytes_on_a_device(self.layout.network),
            "adapter": bytes_on_a_device(self.state.variables),
            "optimizer": bytes_on_a_device(self.state.optimizer),
            "step": analysis.temp_size_in_bytes + unshared,
        }
