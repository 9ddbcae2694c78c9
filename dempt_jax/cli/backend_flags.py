"""The flags with which `decode` and `serve` choose a back end. Checking them imports no JAX."""

import argparse
import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from dempt_jax.backends.endpoint.settings import KEY_VARIABLE, Endpoint
from dempt_jax.backends.interface import ModelBackend, Style, check_style
from dempt_jax.cli.command import given_fields, in_job
from dempt_jax.cli.file_flags import file_side
from dempt_jax.cli.model_flags import ModelChoice, add_model_flags, read_shots
from dempt_jax.config.schema import MeshConfig, Options
from dempt_jax.config.templates import TRANSLATOR
from dempt_jax.errors import DemptError
from dempt_jax.formats.input_file import paths_read

_NOT_SERVED = "raw", "nbest", "samples", "temperature", "mbr"


def add_backend_flags(parser: argparse.ArgumentParser) -> None:
    add_model_flags(parser)
    group = parser.add_argument_group("an OpenAI-compatible server, instead of a local model")
    meaning = f"such as http://127.0.0.1:8080/v1; any key is in ${KEY_VARIABLE}"
    group.add_argument("--endpoint", metavar="URL", help=meaning)
    group.add_argument("--endpoint-model", metavar="NAME", help="as that server names it")
    group = parser.add_argument_group("style (for the default translator or an endpoint)")
    meaning = "how to address the reader"
    group.add_argument("--formality", choices=["formal", "informal"], help=meaning)
    group.add_argument("--instructions", metavar="TEXT", help="further wishes, for the prompt")


def style_of(flags: argparse.Namespace) -> Style:
    return Style(flags.formality, flags.instructions)


def choose_backend(
    flags: argparse.Namespace, search: Mapping[str, Any], several: bool = False
) -> "LocalChoice | EndpointChoice":
    """Checks the flags. `search` has the keys of `DecodeConfig` that they set."""
    if flags.endpoint:
        return EndpointChoice(flags, search)
    if flags.endpoint_model is not None:
        raise DemptError("--endpoint-model needs an --endpoint.")
    choice = LocalChoice(flags, search, several)
    check_style(style_of(flags), follows_instructions=choice.template == TRANSLATOR)
    return choice


def is_default(flags: argparse.Namespace) -> bool:
    """Whether the flags ask for the default translator, by naming no other."""
    return not (flags.model or flags.backbone or flags.endpoint)


class LocalChoice(ModelChoice):
    """A model that this process loads."""

    def __init__(self, flags: argparse.Namespace, search: Mapping[str, Any], several: bool) -> None:
        super().__init__(flags, flags.model, several)
        self._search = search

    @contextlib.contextmanager
    def open_backend(self, for_server: bool = False) -> Iterator[ModelBackend]:
        """Loads the model. A job runs on all hosts, and a server's tables have fixed sizes."""
        with (
            contextlib.nullcontext() if for_server else in_job(),
            self.open_for_all_pairs() as model,
        ):
            from dempt_jax.backends.local.backend import LocalBackend
            from dempt_jax.decoding.policies import fixed_tables, growing_tables

            # A server always protects and checks, and has candidates only when it is asked to.
            search = {**self._search, **dict.fromkeys(_NOT_SERVED if for_server else ())}
            policy = fixed_tables if for_server else growing_tables
            backend = LocalBackend(model, self.options, search, policy)
            check_style(style_of(self._flags), backend.abilities.follows_instructions)
            yield backend


class EndpointChoice:
    """A server that is asked instead."""

    def __init__(self, flags: argparse.Namespace, search: Mapping[str, Any]) -> None:
        if not flags.endpoint_model:
            raise DemptError("--endpoint needs the name of its model in --endpoint-model.")
        local = {name: getattr(flags, name) for name in ("model", "backbone", "template", "fast")}
        local |= {
            "dtype": flags.dtype != "auto",
            "mesh.*": given_fields(MeshConfig, flags, "mesh."),
        }
        if name := next(filter(local.get, local), None):
            raise DemptError(f"--{name} makes no sense with an endpoint.")
        given = {**given_fields(Options, flags), **search}
        endpoint = Endpoint.checked(flags.endpoint, flags.endpoint_model, given)
        self.side = file_side(flags, flags.source_lang, flags.target_lang)
        self.sides, self._examples = [self.side], flags.examples or ()
        self._endpoint = replace(endpoint, shots=read_shots(flags, self.side))

    def inputs(self) -> list[Path]:
        return paths_read(*self._examples)

    @contextlib.contextmanager
    def open_backend(self, for_server: bool = False) -> Iterator[ModelBackend]:
        from dempt_jax.backends.endpoint.backend import EndpointBackend  # Slow to import.

        with contextlib.closing(EndpointBackend(self._endpoint)) as backend:
            yield backend
