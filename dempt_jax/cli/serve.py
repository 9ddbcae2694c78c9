"""Serve a model to DeepL's and LibreTranslate's clients, with a page to review translations in."""

import argparse
import contextlib
import importlib.util
import os
import socket
from pathlib import Path

from dempt_jax.cli.backend_flags import add_backend_flags, choose_backend, is_default, style_of
from dempt_jax.cli.command import SEVERAL, Parser, add_field_flags, from_flags
from dempt_jax.cli.search_flags import add_resource_flags, add_search_flags, search_overrides
from dempt_jax.errors import DemptError
from dempt_jax.files import as_path, in_bucket
from dempt_jax.formats.glossary_file import read_glossary
from dempt_jax.parallel.startup import read_job
from dempt_jax.reporting import log
from dempt_jax.server.corrections import Corrections
from dempt_jax.server.settings import Access, Limits, as_address
from dempt_jax.server.store import Store
from dempt_jax.text.glossary import Glossary
from dempt_jax.text.languages import Languages
from dempt_jax.translation.memory import Memory

_LIMITS = {
    "max_request": ("KIB", "the largest request without a file (default: {default})"),
    "max_upload": ("KIB", "the largest file (default: {default})"),
    "max_queue": ("N", "the most requests under way (default: {default})"),
}
_MODULES = "fastapi", "fastapi_offline", "prometheus_client", "python_multipart", "uvicorn"


def main(parser: Parser, arguments: list[str]) -> None:
    _add_flags(parser)
    flags = parser.parse_args(arguments)
    overrides, limits, access = search_overrides(flags), from_flags(Limits, flags), _access(flags)
    if read_job(os.environ):
        raise DemptError("serve runs as one process. Start one on each machine instead.")
    if not all(map(importlib.util.find_spec, _MODULES)):
        raise DemptError("serve needs its extra. Use `./run serve`, or `pip install '.[serve]'`.")
    if in_bucket(flags.store):
        raise DemptError("--store must be a local file.")
    choice = choose_backend(flags, overrides, several=True)
    path = as_path(flags.store)
    is_live = [Path(name).resolve() for name in flags.memory or ()] == [path.resolve()]
    is_for_one_pair = flags.glossary or (flags.memory and not is_live)
    if is_default(flags) and is_for_one_pair and len(choice.sides) > 1:
        raise DemptError(
            "A glossary or a memory is for one pair. Add --source-lang and --target-lang."
        )
    glossaries = [
        read_glossary(flags.glossary, s) if flags.glossary else None for s in choice.sides
    ]
    memories = [
        Memory.open(flags.memory, side) if flags.memory and not is_live else None
        for side in choice.sides
    ]

    with (
        _listen(flags, access) as listening,
        contextlib.closing(Store(path)) as store,
        choice.open_backend(for_server=True) as backend,
    ):
        from dempt_jax.server.directions import Direction, Directions
        from dempt_jax.server.running import Listener
        from dempt_jax.server.sharing import SharedBackend

        if backend.abilities.context == "random":
            raise DemptError("Random context is for experiments. Give --context source.")
        shared, style = SharedBackend(backend), style_of(flags)

        def direction(
            languages: Languages, glossary: Glossary | None = None, memory: Memory | None = None
        ) -> Direction:
            matcher = Corrections(store, languages) if is_live else memory
            return Direction(shared, languages, glossary, matcher, style)

        pairs = [(side.source_lang or "", side.target_lang or "") for side in choice.sides]
        listed = [*map(direction, pairs, glossaries, memories)]
        is_open = is_default(flags) and not (flags.source_lang or flags.target_lang)
        directions = Directions(listed, direction if is_open else None, flags.encoding)
        listener = Listener(directions, store, access, limits)
        host, port = listening.getsockname()[:2]
        host = f"[{host}]" if ":" in host else host
        log.info(f"Listening at http://{host}:{port}/, with reviews in {path}.")
        log.info("Warming up, which takes a large model a few minutes ...")
        listener.serve_on(listening)


def _add_flags(parser: Parser) -> None:
    add_backend_flags(parser)
    add_resource_flags(parser)
    meaning = "of uploads whose request names none (default: UTF-8)"
    parser.add_argument("--encoding", metavar="NAME", help=meaning)
    meaning = "keeps documents and approvals (default: %(default)s)"
    parser.add_argument("--store", default="runs/review.sqlite", metavar="FILE", help=meaning)
    group = parser.add_argument_group("access")
    group.add_argument("--host", default="127.0.0.1", help="default: %(default)s")
    meaning = "default: %(default)s; 0 takes a free one"
    group.add_argument("--port", type=int, default=5000, help=meaning)
    keys = group.add_mutually_exclusive_group()
    meaning = "that clients must send (default: $DEMPT_API_KEY)"
    keys.add_argument("--api-key", metavar="KEY", help=meaning)
    meaning = "let anyone in, even on an address that other machines reach"
    keys.add_argument("--no-api-key", action="store_true", help=meaning)
    meaning = "without a key, a name that clients may use besides localhost"
    group.add_argument("--allow-host", default=[], metavar="NAME", help=meaning, **SEVERAL)
    add_field_flags(parser.add_argument_group("limits"), Limits, _LIMITS)
    add_search_flags(parser)


def _access(flags: argparse.Namespace) -> Access:
    key = flags.api_key
    if key is None and not flags.no_api_key:
        key = os.environ.get("DEMPT_API_KEY") or None
    if key is not None and not (key and all("!" <= character <= "~" for character in key)):
        raise DemptError("The API key must be letters, digits and signs of ASCII, without spaces.")
    return Access(key, tuple(name.lower() for name in (flags.host, *flags.allow_host)))


def _listen(flags: argparse.Namespace, access: Access) -> socket.socket:
    """Opens the port before the model loads, so that a taken one is reported at once."""
    address = as_address(flags.host)
    is_local = address.is_loopback if address else flags.host == "localhost"
    if not (is_local or access.api_key or flags.no_api_key):
        raise DemptError(
            f"Other machines may reach --host {flags.host}. Give --api-key, or --no-api-key to let "
            "anyone read and change all documents."
        )
    family = socket.AF_INET6 if ":" in flags.host else socket.AF_INET
    try:
        return socket.create_server((flags.host, flags.port), family=family)
    except (OSError, OverflowError) as error:
        raise DemptError(
            f"Cannot listen at {flags.host}, port {flags.port}: {error}. Give another --port."
        ) from error
