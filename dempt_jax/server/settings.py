"""Where the server listens, who may call it, and its limits. This imports no web framework."""

import ipaddress
from dataclasses import dataclass
from typing import Annotated

from dempt_jax.config.parsing import Bounds
from dempt_jax.config.schema import Positive

#: The most sentences in a request or a file.
MOST_SENTENCES = 100_000
#: The most candidates for a sentence, the best included.
MOST_CANDIDATES = 4


@dataclass(frozen=True)
class Limits:
    """What the server takes on."""

    #: In KiB: the body of a request without a file, and an uploaded file.
    max_request: Positive = 1024
    max_upload: Positive = 20 * 1024
    #: The requests that may be translating or waiting, and likewise the documents for review.
    max_queue: Annotated[int, Bounds(1, 1024)] = 64


@dataclass(frozen=True)
class Access:
    """Without an `api_key`, the server answers only to addresses, `localhost` and these `hosts`."""

    api_key: str | None = None
    hosts: tuple[str, ...] = ()


def as_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    """Returns the IP address that a host spells, or `None` for a name."""
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None
