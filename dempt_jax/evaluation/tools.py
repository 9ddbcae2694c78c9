"""Installs and runs BlonDe and COMET, whose dependencies need an environment for each."""

import hashlib
import importlib.util
import io
import shutil
import subprocess
import sys
import tarfile
import zipfile
from collections.abc import Sequence
from pathlib import Path

import filelock

from dempt_jax.data.download import download
from dempt_jax.errors import DemptError
from dempt_jax.files import cache_folder
from dempt_jax.reporting import log

TOOLS = {"blonde": "BlonDe", "comet": "COMET"}

_SENTENCEPIECE = "sentencepiece<=0.2.1"  # Later ones need a newer protobuf than COMET allows.
_REQUIREMENTS = {
    "blonde": ["spacy>=3.8,<3.9", "click", "zstandard"],
    "comet": ["unbabel-comet>=2.2", "numpy<2", "transformers<5", "setuptools<82", _SENTENCEPIECE],
}
# pip can install neither: BlonDe's only release is a folder packed on a Mac, though it is all
# Python, and spaCy's English model is not on PyPI. Each is an address and its SHA-256.
_BLONDE = (
    "https://files.pythonhosted.org/packages/38/67/43e9d06684646a0bd8dd7faf90b1b83c71ba7a473985c22"
    "70dbb7d9f9662/blonde-0.1.4.macosx-10.9-x86_64.tar.gz",
    "21f36532fa992d209191a85e7a5677e981730d7f43b8607053a4131d6b16c7e2",
)
_ENGLISH = (
    "https://conda.anaconda.org/conda-forge/noarch/"
    "spacy-model-en_core_web_sm-3.8.0-pyhd8ed1ab_0.conda",
    "27649bd0e680285e186c71d8e3e7ac393a6ead2b857b5fb45e391579280e4121",
)
_UNPACK = """import sys, zstandard
zstandard.ZstdDecompressor().copy_stream(sys.stdin.buffer, sys.stdout.buffer)"""


def find_tool(name: str) -> str:
    """Returns the path of a Python that has BlonDe, or of `comet-score`.

    What `dempt install` set up is preferred to what the user installed.
    """
    folder = _folder(name)
    if folder and (folder / "installed").exists():
        return str(folder / "bin" / ("python" if name == "blonde" else "comet-score"))
    if name == "blonde" and importlib.util.find_spec("blonde"):
        return sys.executable
    if name == "comet" and (program := shutil.which("comet-score")):
        return program
    raise DemptError(f"{TOOLS[name]} is not set up. Run: dempt install {name}")


def call(title: str, command: Sequence[str | Path], stdin: bytes = b"") -> bytes:
    """Runs a program and returns its output. A failure is reported with its last message."""
    result = subprocess.run(command, input=stdin, capture_output=True, check=False)
    if result.returncode:
        last = result.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise DemptError(f"{title} failed: {last or f'exit status {result.returncode}'}")
    return result.stdout


def install(name: str, pip_arguments: Sequence[str] = ()) -> Path:
    """Installs a tool in a virtual environment in the cache, and returns that folder.

    An installation that was interrupted is completed.
    """
    folder = _folder(name)
    if folder is None:
        raise DemptError("There is no place to install in. Name a folder in DEMPT_CACHE.")
    with filelock.FileLock(folder.with_suffix(".lock")):
        log.info(f"Installing {TOOLS[name]} into {folder} ...")
        python = folder / "bin/python"
        call("Making its environment", [sys.executable, "-m", "venv", folder])
        call("pip", [python, "-m", "pip", "install", *_REQUIREMENTS[name], *pip_arguments])
        if name == "blonde":
            (packages,) = folder.glob("lib/python*/site-packages")
            _unpack(_fetch(*_BLONDE, folder), "blonde", packages)
            with zipfile.ZipFile(io.BytesIO(_fetch(*_ENGLISH, folder))) as outer:
                packed = outer.read(next(n for n in outer.namelist() if n.startswith("pkg-")))
            _unpack(call("Unpacking", [python, "-c", _UNPACK], packed), "en_core_web_sm", packages)
        call(f"Loading {TOOLS[name]}", [python, "-I", "-c", f"import {name}"])
        (folder / "installed").touch()
    return folder


def _folder(name: str) -> Path | None:
    return tools / name if (tools := cache_folder("tools")) else None


def _fetch(url: str, digest: str, folder: Path) -> bytes:
    """Downloads a file by way of `folder`, checks its SHA-256, and returns its content."""
    path = folder / url.rpartition("/")[2]
    download(url, path)
    content = path.read_bytes()
    path.unlink()
    if hashlib.sha256(content).hexdigest() != digest:
        raise DemptError(f"{url} is not the file that was expected. Try again.")
    return content


def _unpack(archive: bytes, package: str, packages: Path) -> None:
    """Copies a package from a tar archive's `site-packages` into the folder `packages`."""
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        for member in tar:
            name = member.name.partition("site-packages/")[2]
            if name.startswith(package) and (file := tar.extractfile(member)):
                (packages / name).parent.mkdir(parents=True, exist_ok=True)
                (packages / name).write_bytes(file.read())
