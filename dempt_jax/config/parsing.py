"""Turns nested mappings into frozen dataclasses, checking each key once."""

import dataclasses
import difflib
import math
import os
import types
from collections.abc import Mapping
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from dempt_jax.errors import DemptError

T = TypeVar("T")

_KINDS = {int: "a whole number", float: "a number", bool: "true or false", str: "text"}
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
#: The type of a section whose keys are checked later.
_UNCHECKED = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Bounds:
    """The closed range of a numeric key, for use in `Annotated`."""

    low: float
    high: float = math.inf


def flatten(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Flattens nested mappings to dotted keys: `{"a": {"b": 1}}` becomes `{"a.b": 1}`."""
    flat = {}
    for name, value in tree.items():
        if isinstance(value, Mapping):
            flat.update(flatten(value, f"{prefix}{name}."))
        else:
            flat[f"{prefix}{name}"] = value
    return flat


def build(cls: type[T], values: Mapping[str, Any], prefix: str = "") -> T:
    """Builds a dataclass from nested or dotted keys. Values may be strings, as flags are.

    In errors, the `prefix` comes before each key.
    """
    flat = flatten(values, prefix)
    known = _keys(cls, flat, prefix)
    for key in flat:
        if key not in known:
            near = [k for k in known if k.startswith(f"{key}.")]
            near = near or difflib.get_close_matches(key, known, n=1)
            hint = f"Did you mean {' or '.join(near)}?" if near else f"Keys: {', '.join(known)}."
            raise DemptError(f"Unknown config key {key}. {hint}")
    return _build(cls, flat, prefix)


def _keys(cls: Any, flat: Mapping[str, Any], prefix: str = "") -> list[str]:
    """Lists the dotted keys that a dataclass accepts."""
    keys = []
    for name, hint in get_type_hints(cls).items():
        key = prefix + name
        if hint == _UNCHECKED:
            keys += [f"{key}.{inner}" for inner in _below(flat, key)]
        elif get_origin(hint) is dict:
            for member in _members(flat, key) or ["NAME"]:
                keys += _keys(get_args(hint)[1], flat, f"{key}.{member}.")
        else:
            keys += _keys(hint, flat, f"{key}.") if dataclasses.is_dataclass(hint) else [key]
    return keys


def _members(flat: Mapping[str, Any], key: str) -> list[str]:
    """Returns the user's names in a section such as `data.corpora`, whose keys are not fixed."""
    return sorted({k.partition(".")[0] for k in _below(flat, key)})


def _below(flat: Mapping[str, Any], key: str) -> dict[str, Any]:
    return {k.removeprefix(f"{key}."): v for k, v in flat.items() if k.startswith(f"{key}.")}


def _build(cls: Any, flat: Mapping[str, Any], prefix: str) -> Any:
    values, hints = {}, get_type_hints(cls, include_extras=True)
    for field in dataclasses.fields(cls):
        name, key, hint = field.name, prefix + field.name, hints[field.name]
        if dataclasses.is_dataclass(hint):
            values[name] = _build(hint, flat, f"{key}.")
        elif hint == _UNCHECKED:
            values[name] = _below(flat, key)
        elif get_origin(hint) is dict:
            member = get_args(hint)[1]
            values[name] = {n: _build(member, flat, f"{key}.{n}.") for n in _members(flat, key)}
        elif key in flat:
            values[name] = _convert(key, flat[key], hint)
        elif field.default is field.default_factory:  # Both are MISSING: the key is required.
            raise DemptError(f"The key {key} is missing.")
    return cls(**values)


def _convert(key: str, value: Any, hint: Any) -> Any:
    """Converts a key's value to the type `hint`, or raises an error that names the key."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Union, types.UnionType):  # X | None, or X | Literal[...]
        words = [word for a in arguments if get_origin(a) is Literal for word in get_args(a)]
        if value in words:
            return value
        if type(None) in arguments and value in (None, "", "None", "none"):
            return None
        try:
            return _convert(key, value, arguments[0])
        except DemptError as error:
            if get_origin(arguments[0]) is Literal or not words:
                raise
            raise DemptError(f"{str(error)[:-1]}, or one of: {', '.join(words)}.") from None
    if dataclasses.is_dataclass(hint) and isinstance(value, Mapping):
        return build(hint, value)  # type: ignore[arg-type]
    if origin is Literal:
        if value not in arguments:
            raise DemptError(f"{key} is {value!r}; it must be one of: {', '.join(arguments)}.")
        return value
    if origin is Annotated:
        value, bounds = _convert(key, value, arguments[0]), arguments[1]
        if not bounds.low <= value <= bounds.high:
            high = "" if bounds.high == math.inf else f" and at most {bounds.high}"
            raise DemptError(f"{key} is {value}; it must be at least {bounds.low}{high}.")
        return value
    if origin is tuple and isinstance(value, list | tuple):
        return tuple(_convert(key, item, arguments[0]) for item in value)
    try:
        if hint is str:
            return os.fspath(value)
        if hint is bool:
            return _BOOLEANS[str(value).lower()]
        number = float(value)
        if isinstance(value, bool) or not math.isfinite(number) or hint(number) != number:
            raise ValueError
        return hint(number)
    except (KeyError, TypeError, ValueError):
        raise DemptError(f"{key} is {value!r}; it must be {_KINDS.get(hint, 'a list')}.") from None
