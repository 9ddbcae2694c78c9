"""The names of the systems: the package's own, and those that other packages register."""

import functools
from importlib import metadata

from dempt_jax.errors import DemptError

#: Each is a module of `systems/`.
BUILT_IN = (
    *("dempt", "mpt", "mt_pt", "cmt_pt", "mt_lora", "cmt_lora", "msp"),
    *("transformer", "concat", "mr_transformer", "g_transformer"),
)
ENTRY_POINTS = "dempt_jax.systems"


@functools.cache
def find_registered(name: str) -> metadata.EntryPoint:
    """Finds the entry point of another package's system, without importing it."""
    registered = metadata.entry_points(group=ENTRY_POINTS)
    found = {entry.value: entry for entry in registered.select(name=name)}
    if not found:
        known = ", ".join(dict.fromkeys([*BUILT_IN, *sorted(registered.names)]))
        raise DemptError(
            f"system is {name!r}; it must be one of: {known}. If another package has it, install "
            "that."
        )
    if len(found) > 1:
        raise DemptError(f"The system {name} is both {' and '.join(found)}. Uninstall one.")
    return next(iter(found.values()))
