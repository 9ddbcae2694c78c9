"""Downloads a file, resuming where an earlier attempt stopped."""

import http.client
import re
import time
import urllib.error
import urllib.request
from pathlib import Path

import filelock

from dempt_jax.errors import DemptError
from dempt_jax.reporting import progress_bar

NEWS_COMMENTARY = "https://data.statmt.org/news-commentary/v18/training"

_ATTEMPTS = 4  # Give up after this many consecutive attempts that bring no data.
_BLOCK = 1 << 16
_NETWORK_ERRORS = urllib.error.URLError, http.client.HTTPException, ConnectionError, TimeoutError


def news_commentary_name(first: str, second: str) -> str:
    return "news-commentary-v18.{}-{}.tsv.gz".format(*sorted([first, second]))


def download(url: str, path: Path) -> None:
    """Downloads `url` to `path`, unless that exists. The file appears only once it is complete."""
    if not re.match("https?://", url):
        raise DemptError(f"{url} is no http or https address.")
    partial, failures = path.with_name(f"{path.name}.partial"), 0
    with filelock.FileLock(path.with_name(f".{path.name}.lock")):
        while not path.exists():
            before = _size(partial)
            try:
                _fetch(url, partial)
                partial.replace(path)
                _etag_file(partial).unlink(missing_ok=True)
            except _NETWORK_ERRORS as error:
                failures = 0 if _size(partial) > before else failures + 1
                status = getattr(error, "code", 500)
                if status == 416:  # The partial download is not part of this file.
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
    """Makes one request for the bytes that `partial` still lacks, and appends them."""
    size, headers = _size(partial), {"User-Agent": "dempt_jax"}
    version = _etag_file(partial).read_text() if _etag_file(partial).exists() else ""
    if size:  # If the file has changed since, the server sends all of it.
        headers |= {"Range": f"bytes={size}-"} | ({"If-Range": version} if version else {})
    with urllib.request.urlopen(urllib.request.Request(url, headers=headers), timeout=60) as reply:
        size *= reply.status == 206
        etag = reply.headers["ETag"] or reply.headers["Last-Modified"]
        _etag_file(partial).write_text(etag or "")
        total = size + int(reply.headers["Content-Length"] or 0)
        with (
            partial.open("ab" if size else "wb") as file,
            progress_bar("Downloading, KiB", total >> 10, size >> 10) as bar,
        ):
            while block := reply.read1(_BLOCK):
                file.write(block)
                bar(((size + len(block)) >> 10) - (size >> 10))
                size += len(block)
    if size < total:
        raise ConnectionError("the connection closed early")


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _etag_file(partial: Path) -> Path:
    """Returns the path that stores the ETag or modification date of a partial download."""
    return partial.with_name(f".{partial.name}.version")
