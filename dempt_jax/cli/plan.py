"""Say whether a training run fits some devices, without the devices, the weights or the data."""

import json
from typing import Any

from dempt_jax.cli.command import Parser, section, write_output
from dempt_jax.errors import DemptError
from dempt_jax.parallel.kinds import KINDS
from dempt_jax.training.config import load_config

_MAX_DEVICES = 1024
_EFFICIENCY = 0.4  # The share of peak FLOP/s that the estimate of the step time assumes.
_MEMORY_LABELS = {
    "backbone": "Backbone",
    "adapter": "Trainable parameters",
    "optimizer": "Optimiser state",
    "step": "Activations and gradients",
    "total": "Total",
    "available": "Available",
}


def main(parser: Parser, arguments: list[str]) -> None:
    parser.add_config_flags(arguments)
    parser.add_argument("--device", required=True, type=str.lower, choices=KINDS, help="their kind")
    parser.add_argument("--count", type=int, default=1, metavar="N", help="GPUs or TPU chips")
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")
    flags = parser.parse_args(arguments)
    config, device = load_config(flags.config, section(flags, "config")), KINDS[flags.device]
    if not 1 <= flags.count <= _MAX_DEVICES:
        raise DemptError(f"--count is {flags.count}; it must be from 1 to {_MAX_DEVICES}.")

    import jax

    # The plan is compiled for simulated CPU devices, even on a machine with accelerators.
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", flags.count)

    from dempt_jax.training.memory_plan import MemoryPlan

    memory_plan = MemoryPlan.of(config, device)
    layout, memory = memory_plan.layout, memory_plan.memory(memory_plan.compile())
    trainable, frozen = memory_plan.state.count_parameters(layout.network)
    assert device.memory and device.flops
    fits = sum(memory.values()) <= device.memory
    seconds = memory_plan.flops / (layout.mesh.size * device.flops * _EFFICIENCY)
    plan = {
        "device": flags.device,
        "mesh": dict(layout.mesh.shape),
        "rows": memory_plan.rows,
        "slots": list(layout.shape),
        "micro_batches": layout.micro_batches,
        "remat": layout.remat,
        "trainable": trainable,
        "frozen": frozen,
        "bytes": memory | {"total": sum(memory.values()), "available": device.memory},
        "fits": fits,
        "advice": None if fits else layout.advice(),
        "estimated_step_seconds": seconds,
    }
    write_output(json.dumps(plan, indent=2) + "\n" if flags.json else _table(plan))


def _table(plan: dict[str, Any]) -> str:
    mesh = ", ".join(f"{axis} {size}" for axis, size in plan["mesh"].items())
    share = plan["trainable"] / (plan["trainable"] + plan["frozen"])
    lines = [
        f"Mesh: {mesh}.",
        f"Step: {plan['rows']} row(s) of {' + '.join(map(str, plan['slots']))} slots (assumed), "
        f"{plan['micro_batches']} micro-batch(es), remat {plan['remat']}.",
        f"Trainable: {plan['trainable']:,} parameters, {share:.2%} of all.",
        "",
        f"Memory on each {plan['device']}, in GiB:",
        *(f"  {_MEMORY_LABELS[key]:28}{size / 2**30:7.2f}" for key, size in plan["bytes"].items()),
        "",
        "It fits." if plan["fits"] else f"It does not fit. {plan['advice']}",
        f"Time, an estimate only: {plan['estimated_step_seconds']:.2g} s a step, "
        f"at {_EFFICIENCY:.0%} of the peak rate.",
    ]
    return "\n".join([*lines, ""])
