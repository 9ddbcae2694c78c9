"""Reads a config file or preset, and applies the overrides of the command line."""

import runpy
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from dempt_jax.config.parsing import flatten
from dempt_jax.config.presets import PRESETS, preset
from dempt_jax.errors import DemptError


def read_config(name: str, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the dotted keys that a preset, or a Python file's `get_config()`, sets.

    `FILE.py:NAME` also applies the keys in the file's `VARIANTS[NAME]`.
    """
    values = flatten(preset(name).to_dict()) if name in PRESETS else _read_file(name)
    values.update(overrides)

    # With the user's own training source, the sample's other files are dropped: its validation set
    # says nothing about such a model, and the user's file may hold both languages.
    sample = PRESETS["dempt"]
    if values.get("data.train.source") != sample["data.train.source"]:
        for keys in (["data.valid.source", "data.valid.target"], ["data.train.target"]):
            if all(values.get(key) == sample[key] for key in keys):
                values.update(dict.fromkeys(keys))
    return values


def keys_set_with_system(name: str, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the keys that the user set where `system` is chosen, or after that.

    The order is the preset, the file, its variant, and the `overrides`. A key that comes before
    the system was not meant for it: one config may serve a comparison of several.
    """
    layers = [] if name in PRESETS else [*_file_layers(name)]
    layers = [*(_beyond_preset(layer) for layer in layers), dict(overrides)]
    first = max((n for n, layer in enumerate(layers) if "system" in layer), default=0)
    return {key: value for layer in layers[first:] for key, value in layer.items()}


def _beyond_preset(values: dict[str, Any]) -> dict[str, Any]:
    """Returns the keys that a file sets itself. One with every key began as the nearest preset."""
    presets = [flatten(preset(name).to_dict()) for name in PRESETS]
    if not values.keys() >= presets[0].keys():
        return values
    changes = ({k: v for k, v in values.items() if v != start.get(k)} for start in presets)
    return min(changes, key=len)


def config_name(name: str) -> str:
    """Returns a config's short name: `configs/a.py:b` gives `a-b`."""
    file, variant = _split_variant(name)
    return "-".join(filter(None, (Path(file).stem, variant)))


def _split_variant(name: str) -> tuple[str, str]:
    """Splits `FILE.py:VARIANT` into the file and the variant, which may be empty."""
    file, separator, variant = name.rpartition(".py:")
    return (f"{file}.py", variant) if separator and not Path(name).is_file() else (name, "")


def _read_file(name: str) -> dict[str, Any]:
    config, variant = _file_layers(name)
    return config | variant


def _file_layers(name: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """Returns the dotted keys of a config file, and those of its chosen variant."""
    file, variant = _split_variant(name)
    config, variants = run_file(file)
    if variant and variant not in variants:
        raise DemptError(
            f"{file} has no variant {variant}. It has: {', '.join(variants) or 'none'}."
        )
    return flatten(config), flatten(variants.get(variant, {}))


def run_file(name: str) -> tuple[Mapping[str, Any], Mapping[str, Any]]:
    """Runs a config file, and returns the result of its `get_config()` and its `VARIANTS`."""
    if not Path(name).is_file():
        raise DemptError(f"{name} is neither a config file nor a preset ({', '.join(PRESETS)}).")
    try:
        names = runpy.run_path(name)
        config = names["get_config"]() if "get_config" in names else None
    except DemptError:
        raise
    except Exception as error:  # The file is the user's program: anything may go wrong in it.
        lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == name]
        place = f"{name}, line {lines[-1]}" if lines else name
        raise DemptError(f"{place}: {type(error).__name__}: {error}") from error
    if isinstance(config, ConfigDict):
        config = config.to_dict()
    if not isinstance(config, Mapping):
        raise DemptError(f"{name} must define get_config(), returning a ConfigDict or a dict.")
    return config, names.get("VARIANTS", {})
