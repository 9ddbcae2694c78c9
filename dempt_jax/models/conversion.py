"""Converts PyTorch checkpoints to safetensors, and keeps the results in the cache folder."""

import hashlib
import importlib.util
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import filelock

from dempt_jax.errors import DemptError
from dempt_jax.files import cache_folder
from dempt_jax.reporting import log

#: PyTorch's default build on Linux brings its own NCCL, which overwrites that of JAX's CUDA build.
_CPU_TORCH = "torch --index-url https://download.pytorch.org/whl/cpu"


def converted(source: Path) -> Path:
    """Returns the safetensors copy of a `pytorch_model*.bin`, which it makes on first use."""
    target = converted_path(source)
    with filelock.FileLock(target.with_suffix(".lock")):
        if not target.is_file():
            require_torch(str(source))
            log.info(f"Converting {source} to {target}. This happens once.")
            # A subprocess returns PyTorch's memory when it ends, and keeps it off our devices.
            command = [sys.executable, "-P", "-m", __name__, str(source), str(target)]
            paths = os.pathsep.join(filter(None, sys.path))
            result = subprocess.run(
                command, capture_output=True, text=True, env=os.environ | {"PYTHONPATH": paths}
            )
            if result.returncode:
                reason = result.stderr.strip().rpartition("\n")[2] or "it ran out of memory"
                raise DemptError(f"Cannot convert {source}: {reason}.")
    return target


def converted_path(source: Path) -> Path:
    """Returns where the cache keeps the safetensors copy of `source`, which may not exist yet."""
    folder, stat = cache_folder("weights"), source.stat()
    if folder is None:
        raise DemptError(f"There is no place to convert {source}. Name a folder in DEMPT_CACHE.")
    key = repr((str(source.resolve()), stat.st_size, stat.st_mtime_ns)).encode()
    return folder / f"{hashlib.sha256(key).hexdigest()[:32]}.safetensors"


def has_torch() -> bool:
    return importlib.util.find_spec("torch") is not None


def require_torch(name: str) -> None:
    """Raises a `DemptError` about the checkpoint `name` if PyTorch is not installed."""
    if not has_torch():
        raise DemptError(
            f"{name} is in PyTorch's format, and converting it needs PyTorch. "
            f"Install its CPU build: {sys.executable} -m pip install {_CPU_TORCH}"
        )


def _convert(source: Path, target: Path) -> None:
    import safetensors.torch
    import torch

    try:
        loaded = torch.load(source, "cpu", weights_only=True, mmap=zipfile.is_zipfile(source))
        tensors, seen = {}, set()
        for name, tensor in loaded.items():
            # Tied tensors share memory, which safetensors refuses.
            storage = tensor.untyped_storage().data_ptr()
            tensors[name] = (tensor.clone() if storage in seen else tensor).contiguous()
            seen.add(storage)
    except Exception:  # Unpickling can raise any kind of exception.
        sys.exit("it is damaged, or holds more than tensors and so is unsafe to load")
    partial = target.with_suffix(".partial")
    try:
        safetensors.torch.save_file(tensors, partial)
        with partial.open("rb") as file:
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


if __name__ == "__main__":
    _convert(*map(Path, sys.argv[1:]))
