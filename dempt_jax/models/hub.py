"""Finds a backbone's files, in a folder or on the Hugging Face Hub."""

import contextlib
import json
import re
import shutil
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar

import huggingface_hub
from huggingface_hub import errors
from huggingface_hub.utils import tqdm

from dempt_jax.errors import DemptError, first_line
from dempt_jax.models.conversion import converted, converted_path, has_torch, require_torch
from dempt_jax.reporting import log
from dempt_jax.text.tokenizer import Tokenizer

_SMALL_FILES = [
    "config.json",
    "generation_config.json",
    "chat_template.*",
    "tokenizer*",
    "sentencepiece*",
    "*.spm",
    "vocab.json",
    "merges.txt",
    "special_tokens_map.json",
]
_WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")


class _Architecture(Protocol):
    """What a snapshot needs to know of its model."""

    @property
    def vocab(self) -> int: ...


A = TypeVar("A", bound=_Architecture)
#: Reads an architecture from the contents of `config.json`. The name is for error messages.
ConfigReader = Callable[[Mapping[str, Any], str], A]


@dataclass(frozen=True)
class Snapshot(Generic[A]):
    """A backbone whose config and tokeniser are on disk. `revision` is `None` for a folder."""

    name: str
    revision: str | None
    folder: Path
    architecture: A

    def weight_files(self) -> list[Path]:
        """Returns the safetensors files, after downloading and converting them if need be."""
        for download in (False,) if self.revision is None else (False, True):
            for name in _WEIGHT_FILES:
                if download:
                    self._download(name)
                if files := _local_files(self.folder, name):
                    return files if name.endswith("safetensors") else [*map(converted, files)]
        raise DemptError(
            f"{self.name} has no {' or '.join(_WEIGHT_FILES)}, or lacks a shard of it."
        )

    def check_tokenizer(self, tokenizer: Tokenizer) -> None:
        """Refuses to train with a tokeniser that has more tokens than the model.

        Control tokens past the embedding, such as Gemma 3's for images, never come from a text.
        """
        if not tokenizer.control.issuperset(range(self.architecture.vocab, tokenizer.size)):
            raise DemptError(
                f"The tokeniser of {self.name} has {tokenizer.size} tokens, but the model only "
                f"{self.architecture.vocab}. Give it the tokeniser it was trained with."
            )

    def _download(self, name: str) -> None:
        if name.endswith(".bin"):
            require_torch(self.name)
        patterns = [name.replace(".", "*."), f"{name}.index.json"]
        if size := _bytes_to_download(self.name, self.revision, patterns):
            cache, free = (
                huggingface_hub.constants.HF_HUB_CACHE,
                shutil.disk_usage(self.folder).free,
            )
            if free < size:
                raise DemptError(
                    f"{self.name} is a download of {size / 1e9:.1f} GB, and {cache} has room for "
                    f"{free / 1e9:.1f}. Free some space, or name another disk in HF_HOME."
                )
            log.info(f"Downloading {self.name} once: {size / 1e9:.1f} GB, into {cache}.")
        _download(self.name, self.revision, patterns, bar=None)


def backbone_files(folder: Path) -> list[Path]:
    """Lists the files that a backbone in a folder is loaded from."""
    patterns = [*_SMALL_FILES, *(name.replace(".", "*.") for name in _WEIGHT_FILES)]
    return sorted({path for pattern in patterns for path in folder.glob(pattern) if path.is_file()})


def _local_files(folder: Path, name: str) -> list[Path]:
    """Lists the weight file `name` or its shards, or nothing if any of them is missing."""
    index, names = folder / f"{name}.index.json", [name]
    if index.is_file() and not (folder / name).is_file():
        names = sorted(set(_read_json(index).get("weight_map", {}).values()))
    files = [folder / name for name in names]
    return files if all(file.is_file() for file in files) else []


def check_convertible(name: str, revision: str | None) -> None:
    """Refuses a backbone whose weights need PyTorch, if that is missing. It downloads nothing."""
    if has_torch():
        return
    safetensors, pickled = _WEIGHT_FILES
    own = Path(name).expanduser()
    folder = own if own.is_dir() else _cached_folder(name, revision)
    if folder and _local_files(folder, safetensors):
        return
    if folder and (files := _local_files(folder, pickled)):
        if not all(converted_path(file).is_file() for file in files):
            require_torch(name)
    elif not own.is_dir():
        listed = {file.removesuffix(".index.json") for file in _hub_files(name, revision)}
        if pickled in listed and safetensors not in listed:
            require_torch(name)


def _cached_folder(name: str, revision: str | None) -> Path | None:
    """Returns the folder in which the Hub's cache has the model's `config.json`, if any."""
    try:
        config = huggingface_hub.try_to_load_from_cache(name, "config.json", revision=revision)
    except errors.HFValidationError:
        return None
    return Path(config).parent if isinstance(config, str) else None


def _hub_files(name: str, revision: str | None) -> list[str]:
    """Lists a model's files on the Hub. If it cannot, it warns and returns none."""
    try:
        return huggingface_hub.list_repo_files(name, revision=revision)
    except Exception as error:  # The HTTP client's own errors differ between releases.
        log.warning(f"Cannot tell whether {name} needs PyTorch ({first_line(error)}).")
        return []


def find_snapshot(name: str, revision: str | None, read: ConfigReader[A]) -> Snapshot[A]:
    """Finds a backbone in a folder or on the Hub, and reads its architecture.

    It fetches no weights, so that an unusable model is refused at once.
    """
    folder = Path(name).expanduser()
    if folder.is_dir():
        name, revision = str(folder.resolve()), None
    else:
        folder = _cached_commit(name, revision) or _download(name, revision, _SMALL_FILES)
        revision = folder.name
    return Snapshot(name, revision, folder, _read_config(folder, name, read))


def fetch_architecture(name: str, revision: str | None, read: ConfigReader[A]) -> A:
    """Reads a backbone's architecture, for which it fetches only `config.json`."""
    folder = Path(name).expanduser()
    folder = folder if folder.is_dir() else _download(name, revision, ["config.json"])
    return _read_config(folder, name, read)


def model_type(name: str) -> str | None:
    """Returns the `model_type` in a backbone's `config.json`, which is all that it fetches."""
    folder = Path(name).expanduser()
    folder = folder if folder.is_dir() else _download(name, None, ["config.json"])
    return _read_json(folder / "config.json").get("model_type")


def _read_config(folder: Path, name: str, read: ConfigReader[A]) -> A:
    config = _read_json(folder / "config.json")
    if config.get("quantization_config"):
        raise DemptError(f"{name} is quantised. Choose the model's unquantised weights.")
    try:
        return read(config, name)
    except KeyError as error:
        raise DemptError(f"The config.json of {name} lacks {error}.") from error


def _cached_commit(name: str, revision: str | None) -> Path | None:
    """Returns the cached folder of `revision`, if that is a commit hash and is in the cache.

    A commit never changes, so a trained model opens without the network.
    """
    if not re.fullmatch("[0-9a-f]{40}", revision or ""):
        return None
    paths = [
        huggingface_hub.try_to_load_from_cache(name, file, revision=revision)
        for file in ("config.json", "tokenizer.json", "tokenizer_config.json")
    ]
    return Path(str(paths[0])).parent if all(isinstance(path, str) for path in paths) else None


class _NoBar(tqdm):
    """A progress bar that shows nothing."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options | {"disable": True})


def _download(name: str, revision: str | None, patterns: list[str], bar: Any = _NoBar) -> Path:
    with _explain_hub_errors(name, revision):
        folder = huggingface_hub.snapshot_download(
            name, revision=revision, allow_patterns=patterns, tqdm_class=bar
        )
    return Path(folder)


def _bytes_to_download(name: str, revision: str | None, patterns: list[str]) -> int:
    with _explain_hub_errors(name, revision):
        files = huggingface_hub.snapshot_download(
            name, revision=revision, allow_patterns=patterns, tqdm_class=_NoBar, dry_run=True
        )
    return sum(file.file_size or 0 for file in files if file.will_download)


@contextlib.contextmanager
def _explain_hub_errors(name: str, revision: str | None) -> Iterator[None]:
    try:
        yield
    except errors.GatedRepoError as error:
        raise DemptError(
            f"{name} is a gated model. Accept its terms at https://huggingface.co/{name}, "
            "then run `hf auth login` or set HF_TOKEN."
        ) from error
    except errors.RevisionNotFoundError as error:
        raise DemptError(f"{name} has no revision {revision}. Check backbone.revision.") from error
    except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
        raise DemptError(
            f"The backbone {name} is neither a folder nor a model on the Hugging Face Hub. "
            "Check the name; for a private model, run `hf auth login`."
        ) from error
    except Exception as error:  # The HTTP client's own errors differ between releases.
        reason = first_line(error)
        raise DemptError(
            f"The backbone {name} is not a folder, and could not be downloaded ({reason}). "
            "Check the name and the network; for a gated model, run `hf auth login`."
        ) from error


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, TypeError, ValueError) as error:
        raise DemptError(
            f"Cannot read {path} ({error}). A backbone is a folder as save_pretrained writes it."
        ) from error
