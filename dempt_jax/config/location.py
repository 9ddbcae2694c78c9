"""Finds a trained model: in a folder, in a bucket, or on the Hugging Face Hub."""

import functools
import os
import re
from pathlib import Path

from dempt_jax.config.settings import find_model
from dempt_jax.errors import DemptError, first_line
from dempt_jax.files import as_path, in_bucket

_REPO = re.compile(r"(\w[\w.-]*/[\w.-]+)(?:@([\w./-]+))?")
_FILES = ["model.json", "model.safetensors", "tokenizer*.json", "*.model"]


def locate_model(name: str | os.PathLike[str]) -> Path:
    """`OWNER/NAME`, perhaps with `@REVISION`, is a repo, unless there is a folder of that name."""
    path, repo = as_path(name), _REPO.fullmatch(os.fspath(name))
    if repo and not in_bucket(name) and not path.exists():
        return find_model(_download(repo[1], repo[2]))
    return find_model(path)


@functools.cache
def _download(repo: str, revision: str | None) -> Path:
    import huggingface_hub

    try:
        folder = huggingface_hub.snapshot_download(repo, revision=revision, allow_patterns=_FILES)
    except Exception as error:  # The HTTP client's own errors differ between releases.
        raise DemptError(
            f"There is no folder {repo} with a model.json, and the Hugging Face Hub gave no such "
            f"model ({first_line(error)}). Check the name; for a private one, run `hf auth login`."
        ) from error
    return Path(folder)
