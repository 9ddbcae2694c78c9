"""The config of a run, with the keys that it inherits from the model in `train.init_from`."""

from collections.abc import Collection, Mapping
from dataclasses import asdict
from typing import Any

from dempt_jax.artifacts.settings import Settings, find_model, read_settings
from dempt_jax.config.fast import FAST_TRAINING
from dempt_jax.config.loading import read_config
from dempt_jax.config.parsing import build, flatten
from dempt_jax.config.schema import Config, PromptConfig
from dempt_jax.config.templates import read_template
from dempt_jax.errors import DemptError
from dempt_jax.files import as_path

#: Keys that must keep the saved model's values, or its tensors would not fit or not mean the same.
_BINDING = (
    "system",
    "prompt.length",
    "prompt.init",
    "prompt.template",
    "prompt.lora_rank",
    "heads.activation",
    "heads.residual",
    "lora.rank",
    "context.merged",
    "context.segment_embedding",
)
#: A saved system, and another that can start from its weights, with a context of its own.
_SUCCESSIONS = (("transformer", "concat"), ("transformer", "mr_transformer"))
#: Prefixes of keys that default to its values, but may be changed.
_OFFERED = (
    "context.",
    "custom.",
    "heads.lambda_",
    "heads.mixture",
    "backbone.name",
    "backbone.revision",
    "transformer.global_layers",
)


def load_config(name: str, overrides: Mapping[str, Any] | None = None) -> Config:
    """Reads and checks a preset or a config file, with `overrides` by dotted key."""
    values = read_config(name, overrides or {})
    if template := values.get("prompt.template"):  # A run and its model keep the file's text.
        values = values | {"prompt.template": read_template(str(template))}
    if _replaces_shots(overrides or {}):
        values = values | {"prompt.shots": None}
    config = build(Config, values).resolved()
    if not (path := config.train.init_from):
        _check_shots(config.prompt)
        return config
    settings = read_settings(find_model(as_path(path)))
    inherited, binding = _inherited(settings, values, overrides or {}), list(_BINDING)
    if (settings.system, config.system) in _SUCCESSIONS:
        inherited = {k: v for k, v in inherited.items() if not k.startswith("context.")}
        binding.remove("system")
    config = build(Config, values | inherited).resolved()
    saved, now = flatten(asdict(settings)), flatten(asdict(config))
    if differing := [key for key in binding if saved[key] not in (None, now[key])]:
        wanted = " and ".join(f"{key}={saved[key]} (not {now[key]})" for key in differing)
        raise DemptError(f"To continue from {path}, set {wanted}.")
    return config


def _replaces_shots(flags: Mapping[str, Any]) -> bool:
    """Whether the flags ask for another start of the prompts than a config's `prompt.shots`."""
    other_start = "prompt.length" in flags or flags.get("prompt.init") == "random"
    return other_start and "prompt.shots" not in flags


def _check_shots(prompt: PromptConfig) -> None:
    if prompt.shots is not None and (prompt.init, prompt.length) != ("text", PromptConfig.length):
        raise DemptError(
            f"prompt.shots={prompt.shots} starts the prompts from a text, and sets their length. "
            "Leave prompt.init and prompt.length as they are, or set prompt.shots=None."
        )


def _inherited(
    settings: Settings, values: Mapping[str, Any], flags: Collection[str]
) -> dict[str, Any]:
    """Returns the saved model's values for the keys that neither `values` nor `flags` change."""
    earlier = flatten(asdict(settings))
    offer = {k: v for k, v in earlier.items() if k in _BINDING or k.startswith(_OFFERED)}
    if not settings.other_pairs:
        offer |= {f"data.{key}": earlier[key] for key in ("source_lang", "target_lang")}
    defaults = flatten(asdict(Config()))
    chosen = {*flags, *(key for key, value in values.items() if value != defaults.get(key))}
    if "backbone.name" in chosen and values["backbone.name"] != settings.backbone.name:
        del offer["backbone.revision"]
    return {key: value for key, value in offer.items() if key not in chosen}


def fast_keys(config: Config) -> dict[str, Any]:
    """Returns those keys of `train --fast` that the config's system has."""
    from dempt_jax.systems import SYSTEMS  # It imports JAX.
    from dempt_jax.systems.rules import resolve_system

    definition, resolved = SYSTEMS[config.system], resolve_system(config)
    reads_context = definition.grouping(resolved, True) == "context" and not resolved.context.empty
    suits = {
        "context.policy": reads_context and resolved.context.origin != "sentence",
        "prompt.context_gradient": "prompt.context_gradient" in definition.options
        and not resolved.context.merged,
        "heads.mixture": "heads" in definition.sections,
    }
    if not any(suits.values()):
        raise DemptError(f"--fast has no approximation for this {config.system} run. Leave it out.")
    return {key: value for key, value in FAST_TRAINING.items() if suits[key]}
