"""The config of a run, with the keys that it inherits from the model in `train.init_from`."""

from collections.abc import Collection, Mapping
from dataclasses import asdict
from typing import Any

from dempt_jax.artifacts.settings import find_model, read_settings
from dempt_jax.config.loading import read_config
from dempt_jax.config.parsing import build, flatten
from dempt_jax.config.schema import Config
from dempt_jax.errors import DemptError
from dempt_jax.files import as_path

#: With another value, the model's tensors would not fit, or would mean something else.
_BINDING = (
    "system",
    "prompt.length",
    "prompt.init",
    "heads.activation",
    "heads.residual",
    "lora.rank",
    "context.merged",
    "context.segment_embedding",
)
_OFFERED = (
    "context.",
    "heads.lambda_",
    "heads.mixture",
    "backbone.name",
    "backbone.revision",
    "transformer.global_layers",
)


def load_config(name: str, overrides: Mapping[str, Any] | None = None) -> Config:
    """Reads and checks a preset or a config file, with `overrides` by dotted key."""
    values = read_config(name, overrides or {})
    config = build(Config, values)
    if config.train.init_from:
        config = build(Config, values | _inherited(values, overrides or {}))
        _check_inheritance(config.resolved())
    return config.resolved()


def _inherited(values: Mapping[str, Any], flags: Collection[str]) -> dict[str, Any]:
    """The model's values for the keys that are not among `flags` and have their defaults."""
    settings = read_settings(find_model(as_path(values["train.init_from"])))
    earlier = flatten(asdict(settings))
    offer = {k: v for k, v in earlier.items() if k in _BINDING or k.startswith(_OFFERED)}
    if not settings.other_pairs:
        offer |= {f"data.{key}": earlier[key] for key in ("source_lang", "target_lang")}
    defaults = flatten(asdict(Config()))
    chosen = {*flags, *(key for key, value in values.items() if value != defaults.get(key))}
    if "backbone.name" in chosen and values["backbone.name"] != settings.backbone.name:
        del offer["backbone.revision"]
    return {key: value for key, value in offer.items() if key not in chosen}


def _check_inheritance(config: Config) -> None:
    assert config.train.init_from
    settings = read_settings(find_model(as_path(config.train.init_from)))
    earlier, now = flatten(asdict(settings)), flatten(asdict(config))
    binding = [k for k in _BINDING if earlier[k] not in (None, now[k])]
    if binding:
        wanted = " and ".join(f"{key}={earlier[key]} (not {now[key]})" for key in binding)
        raise DemptError(f"To continue from {config.train.init_from}, set {wanted}.")
