"""Lists the public interface of the installed package, one line for each thing it promises."""

import argparse
import contextlib
import dataclasses
import inspect
from unittest import mock

import dempt_jax
from dempt_jax.cli.main import COMMANDS, main
from dempt_jax.config.parsing import flatten
from dempt_jax.config.presets import PRESETS
from dempt_jax.config.schema import CorpusConfig, DecodeConfig, Options
from dempt_jax.experiments.grid import Grid


def public_interface():
    return sorted({*python_names(), *command_flags(), *config_keys(), *routes()})


def python_names():
    for name in dempt_jax.__all__:
        value = getattr(dempt_jax, name)
        yield f"name {name}"
        if inspect.isfunction(value) or dataclasses.is_dataclass(value):
            yield from parameters(name, value)
        if inspect.isclass(value):
            for method in (m for m in vars(value) if not m.startswith("_")):
                if inspect.isroutine(getattr(value, method)):
                    yield from parameters(f"{name}.{method}", getattr(value, method))
    for section in (Options, DecodeConfig):
        yield from (f"option {field.name}" for field in dataclasses.fields(section))


def parameters(name, function):
    for position, p in enumerate(inspect.signature(function).parameters.values()):
        if p.kind is p.POSITIONAL_OR_KEYWORD:
            yield f"argument {name} {p.name} at {position}"
        elif p.kind is p.KEYWORD_ONLY:
            yield f"argument {name} {p.name}"
        if p.default is not p.empty:
            yield f"argument {name} {p.name} is optional"


def command_flags():
    for command in COMMANDS:
        stop = mock.patch.object(
            argparse.ArgumentParser, "parse_args", autospec=True, side_effect=SystemExit
        )
        with stop as parse_args, contextlib.suppress(SystemExit):
            main([command])
        for action in parse_args.call_args.args[0]._actions:
            for flag in action.option_strings or [action.dest]:
                yield f"flag {command} {flag} takes {1 if action.nargs is None else action.nargs}"
                yield from (f"flag {command} {flag}={value}" for value in action.choices or ())
                if not action.required:
                    yield f"flag {command} {flag} is optional"


def config_keys():
    yield from (f"preset {name}" for name in PRESETS)
    yield from (f"key {key}" for key in flatten(dempt_jax.preset().to_dict()))
    corpus = flatten(dataclasses.asdict(CorpusConfig()))
    yield from (f"key data.corpora.NAME.{key}" for key in corpus)
    yield from (f"experiment key {field.name}" for field in dataclasses.fields(Grid))


def routes():
    from dempt_jax.server.app import make_app

    for path, methods in make_app(mock.MagicMock()).openapi()["paths"].items():
        for method, operation in methods.items():
            yield (route := f"route {method.upper()} {path}")
            yield from (f"{route} takes {own['name']}" for own in operation.get("parameters", ()))
            for kind, body in operation.get("requestBody", {}).get("content", {}).items():
                for name in body["schema"].get("properties", ()):
                    yield f"{route} takes {name} in {kind}"
                    if name not in body["schema"].get("required", ()):
                        yield f"{route} {name} is optional"
