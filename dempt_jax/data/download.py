"""Downloads a file, going on from where an earlier attempt stopped."""

import http.client
import re
import time
import urllib.error
import urllib.request
from pathlib import Path

import filelock

from dempt_jax.errors import DemptError
from dempt_jax.progress import progress_bar

NEWS_COMMENTARY = "https://data.statmt.org/news-commentary/v18/training"

_ATTEMPTS = 4  # In a row that bring nothing.
_BLOCK = 1 << 16
_NETWORK_ERRORS = urllib.error.URLError, http.client.HTTPException, ConnectionError, TimeoutError


def news_commentary_name(first: str, second: str) -> str:
    return "news-commentary-v18.{}-{}.tsv.gz".format(*sorted([first, second]))


def download(url: str, path: Path) -> None:
    """`path` appears only when it is whole. If it is there, nothing is fetched."""
    if not re.match("https?://", url):
        raise DemptError(f"{url} is no http or https address.")
    partial, failures = path.with_name(f"{path.name}.partial"), 0
    with filelock.FileLock(path.with_name(f".{path.name}.lock")):
        while not path.exists():
            before = _size(partial)
            try:
                _fetch(url, partial)
                partial.replace(path)
                _version(partial).unlink(missing_ok=True)
            except _NETWORK_ERRORS as error:
                failures = 0 if _size(partial) > before else failures + 1
                status = getattr(error, "code", 500)
                if status == 416:  # What we have is not part of this file.
                    partial.unlink(missing_ok=True)
                elif status == 404:
                    raise DemptError(f"There is no {url}.") from error
                if failures >= _ATTEMPTS or (status < 500 and status not in (416, 429)):
                    raise DemptError(
                        f"Cannot download {url} ({getattr(error, 'reason', error)}). The same "
                        "command again goes on from here."
                    ) from error
                time.sleep(0.25 * failures**2)


def _fetch(url: str, partial: Path) -> None:
    have, headers = _size(partial), {"User-Agent": "dempt_jax"}
    version = _version(partial).read_text() if _version(partial).exists() else ""
    if have:  # If the file has changed since, the server sends all of it.
        headers |= {"Range": f"bytes={have}-"} | ({"If-Range": version} if version else {})
    with urllib.request.urlopen(urllib.request.Request(url, headers=headers), timeout=60) as reply:
        have *= reply.status == 206
        _version(partial).write_text(reply.headers["ETag"] or reply.headers["Last-Modified"] or "")
        total = have + int(reply.headers["Content-Length"] or 0)
        with (
            partial.open("ab" if have else "wb") as file,
            progress_bar("Downloading, KiB", total >> 10, have >> 10) as bar,
        ):
            while block := reply.read1(_BLOCK):
                file.write(block)
                bar(((have + len(block)) >> 10) - (have >> 10))
                have += len(block)
    if have < total:
        raise ConnectionError("the connection closed early")


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _version(partial: Path) -> Path:
    return partial.with_name(f".{partial.name}.version")
