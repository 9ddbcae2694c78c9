"""Where an endpoint is, and how it is asked. Checking these imports no HTTP client."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal
from urllib.parse import urlsplit

from dempt_jax.config.parsing import build
from dempt_jax.config.schema import DecodeConfig, Options
from dempt_jax.errors import DemptError
from dempt_jax.text.languages import Languages
from dempt_jax.text.shots import TextPair

KEY_VARIABLE = "DEMPT_ENDPOINT_KEY"
#: The keys of `Options` and of `DecodeConfig` that mean something to an endpoint.
OPTIONS = (
    *("source_lang", "target_lang", "context", "context_sentences", "seed"),
    *("batch_size", "length_margin", "raw"),
)
#: The requests that are open at once, and room for a model that reasons before it answers.
_SEARCH = {"beam": 1, "batch_size": 8, "length_margin": 1024}
_CONTEXT_SENTENCES = 8


@dataclass(frozen=True)
class Endpoint:
    """A server's address and model, with the settings of one job."""

    #: The address up to `/chat/completions`.
    url: str
    model: str
    languages: Languages
    context: Literal["none", "source", "target"]
    context_sentences: int
    search: DecodeConfig
    key: str | None = field(repr=False)
    #: Translated sentences that open every chat in this pair of languages.
    shots: Sequence[TextPair] = ()

    @classmethod
    def checked(cls, url: str, model: str, given: Mapping[str, Any]) -> "Endpoint":
        """Builds the settings from the `given` options, and refuses those that do not apply."""
        if unknown := given.keys() - {*OPTIONS}:
            raise DemptError(f"--{min(unknown).replace('_', '-')} makes no sense with an endpoint.")
        options = build(Options, {k: v for k, v in given.items() if k in vars(Options())})
        search = {k: v for k, v in given.items() if k in vars(DecodeConfig())}
        if not (options.source_lang and options.target_lang):
            raise DemptError("An endpoint needs --source-lang and --target-lang.")
        if options.context == "random":
            raise DemptError("With an endpoint, --context is none, source or target.")
        count = (
            _CONTEXT_SENTENCES if options.context_sentences is None else options.context_sentences
        )
        return cls(
            _base_url(url),
            model,
            (options.source_lang, options.target_lang),
            (options.context or "target") if count else "none",
            count,
            build(DecodeConfig, _SEARCH | search),
            _key(),
        )


def _base_url(url: str) -> str:
    """Accepts the address with or without its route. A bare host gets the usual `/v1`."""
    try:
        parts = urlsplit(url)
        is_usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_usable = False
    if not is_usable:
        raise DemptError("The endpoint must be an address such as http://127.0.0.1:8080/v1.")
    if parts.username or parts.password or parts.query:  # Messages and logs show the address.
        raise DemptError(
            f"The endpoint's address must have no password or query. Put a key in {KEY_VARIABLE}."
        )
    path = parts.path.rstrip("/") or "/v1"
    return parts._replace(path=path.removesuffix("/chat/completions")).geturl()


def _key() -> str | None:
    key = os.environ.get(KEY_VARIABLE, "").strip()
    if not all("!" <= character <= "~" for character in key):
        raise DemptError(f"{KEY_VARIABLE} must be letters, digits and signs of ASCII.")
    return key or None
