"""The flags that `decode` and `serve` share: the search, the glossary and the memory."""

import argparse
from typing import Any

from dempt_jax.cli.backend_flags import is_default
from dempt_jax.cli.command import add_field_flags, given_fields
from dempt_jax.config.fast import FAST_SEARCH
from dempt_jax.config.parsing import build
from dempt_jax.config.schema import DecodeConfig
from dempt_jax.errors import DemptError

_SEARCH = {
    "beam": ("N", "hypotheses for each sentence; 1 is greedy"),
    "batch_size": ("N", "sentences searched at one time"),
    "length_penalty": ("N", "higher favours longer translations"),
    "length_ratio": ("N", "a translation has at most this many tokens for each source token"),
    "length_margin": ("N", "and this many more"),
}
_APPROXIMATIONS = {
    "prune": ("NATS", "drop a hypothesis that falls this far behind the best"),
    "shortlist": ("N", "DeMPT's heads score only the backbone's N likeliest tokens"),
    "int8_inputs": (
        "BOOL",
        "with --dtype int8 on a CPU (default: true); false is finer and slower",
    ),
}


def add_resource_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--glossary", metavar="FILE", help="a table or TBX of terms")
    meaning = "earlier translations: one file with both languages, or a source and a target"
    parser.add_argument("--memory", nargs="+", metavar="FILE", help=meaning)


def add_search_flags(parser: argparse.ArgumentParser) -> None:
    search = parser.add_argument_group("search (the model folder holds the defaults)")
    add_field_flags(search, DecodeConfig, _SEARCH)
    inexact = parser.add_argument_group("approximations (none in float32 and bfloat16, by default)")
    meaning = " ".join(f"--{key} {value}" for key, value in FAST_SEARCH.items())
    inexact.add_argument("--fast", action="store_true", help=f"the safe ones: {meaning}")
    add_field_flags(inexact, DecodeConfig, _APPROXIMATIONS)


def search_overrides(flags: argparse.Namespace) -> dict[str, Any]:
    """Returns the keys of `DecodeConfig` that the flags set, and refuses bad values."""
    overrides = (FAST_SEARCH if flags.fast else {}) | given_fields(DecodeConfig, flags)
    is_int8 = flags.dtype == "int8" or (flags.dtype == "auto" and is_default(flags))
    if build(DecodeConfig, overrides).int8_inputs and not is_int8:
        raise DemptError("--int8-inputs needs int8 weights. Add --dtype int8.")
    return overrides
