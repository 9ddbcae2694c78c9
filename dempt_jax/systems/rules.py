"""Fills in a system's defaults, and refuses config keys that do not suit it or each other."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any, TypeVar

from dempt_jax.config.parsing import flatten
from dempt_jax.config.schema import SystemConfig
from dempt_jax.config.templates import PARAGRAPH
from dempt_jax.errors import DemptError
from dempt_jax.systems import SYSTEMS

C = TypeVar("C", bound=SystemConfig)

_DEFAULTS = flatten(asdict(SystemConfig()))
#: Keys that cannot both differ from their defaults, and why.
_CLASHES = (
    ("context.many_to_many", "context.target", "the window already holds the earlier translations"),
    ("context.many_to_many", "context.policy", "each sentence has a window of its own"),
)
_NEED_CONTEXT = ("context.target", "context.merged", "context.many_to_many")


def resolve_system(config: C) -> C:
    """Checks the config against its system, and fills in the `context` keys that it sets.

    Sizes that a system does not use, such as `heads.width`, are no error, so that one config serves
    a comparison of several systems.
    """
    system, chosen = SYSTEMS[config.system], _non_default(config)
    if config.custom and "custom" not in system.sections:
        raise DemptError(
            f"custom.{min(config.custom)} makes no sense with system={config.system}. It is for "
            "the system of another package."
        )
    config = system.checked(config)
    fixed = {f"context.{key}": value for key, value in system.fixed_context.items()}
    for key, value in chosen.items():
        supporting = [name for name, other in SYSTEMS.items() if key in other.options]
        if supporting and key not in system.options and fixed.get(key) != value:
            raise DemptError(
                f"{key}={value} makes no sense with system={config.system}. "
                f"It is for {', '.join(supporting)}."
            )
    unset = {k: v for k, v in system.default_context.items() if getattr(config.context, k) is None}
    config = replace(config, context=replace(config.context, **unset | dict(system.fixed_context)))
    chosen = _non_default(config)
    for first, second, reason in _CLASHES:
        if first in chosen and second in chosen:
            raise DemptError(
                f"{first}={chosen[first]} makes no sense with {second}={chosen[second]}: {reason}."
            )
    if system.grouping(config, False) != "context":
        if config.context.origin == "sentence":
            raise DemptError(
                "context.origin=sentence makes no sense with context.many_to_many or system=concat."
            )
    elif "context.shift" in chosen:
        raise DemptError(f"context.shift={config.context.shift} needs context.many_to_many=True.")
    if "context.discount" in chosen and not config.context.many_to_many:
        raise DemptError(
            f"context.discount={config.context.discount} needs context.many_to_many=True."
        )
    return config


def resolve_for_training(config: C) -> C:
    """Resolves the config, and also refuses options that need context if the context is empty.

    A trained model may be run without its context, but no model can learn to use it that way.
    """
    resolved, chosen = resolve_system(config), _non_default(config)
    if "context.target" in chosen and "context.origin" in chosen:  # Scoring may draw random pairs.
        raise DemptError(
            f"context.target=True makes no sense with context.origin={config.context.origin}: "
            "target context is the document's own translation."
        )
    if config.prompt.template == PARAGRAPH:
        raise DemptError(f"prompt.template={PARAGRAPH} is for prompting only. Choose plain.")
    keys = [key for key in _NEED_CONTEXT if key in chosen]
    keys += ["context.origin"] * (config.context.origin == "random")
    keys = [key for key in keys if key in SYSTEMS[config.system].options]
    if keys and config.context.empty:
        empty = "context.tokens" if config.context.tokens == 0 else "context.sentences"
        raise DemptError(f"{keys[0]}={chosen[keys[0]]} makes no sense with {empty}=0.")
    return resolved


def refuse_unused_context(config: SystemConfig, chosen: Mapping[str, Any]) -> None:
    """Refuses a size of context among the `chosen` keys, if the system reads no context."""
    fixed = SYSTEMS[config.system].fixed_context
    if fixed.get("tokens") != 0 and fixed.get("origin") != "sentence":
        return
    for key in ("context.tokens", "context.sentences"):
        if str(chosen.get(key)).lower() not in ("0", "none", ""):
            raise DemptError(
                f"{key}={chosen[key]} makes no sense with system={config.system}, which reads no "
                "earlier sentences. Leave it out, or choose a system such as dempt or cmt_lora."
            )


def _non_default(config: SystemConfig) -> dict[str, Any]:
    """Returns the keys whose values differ from the defaults, with those values."""
    values = flatten(asdict(config))
    values["context.many_to_many"] = config.context.many_to_many or None
    return {key: values[key] for key, default in _DEFAULTS.items() if values[key] != default}
