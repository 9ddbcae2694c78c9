"""Runs `decode` whole, with a function in the place of the model's search."""

import re
import shutil
from pathlib import Path

from dempt_jax.backends.interface import Draft, Reply

CASES = Path(__file__).parents[1] / "cases"


def shouted(text):
    """Capitals, but for placeholders and addresses."""
    return re.sub(
        r"(%\(\w+\)\w|%\w+%?|\{\w+\}|https://\S+)|.", lambda m: m[1] or m[0].upper(), text
    )


def script_search(monkeypatch, function=shouted):
    """Makes `function` the model, and returns the list of the sentences that it is given."""
    from dempt_jax.backends.local.backend import LocalBackend

    seen, requests = [], []

    def poll(_):
        answered, requests[:] = requests[:], []
        seen.extend(request.source for request in answered if not request.retry)
        return [(r, Reply([Draft(function(r.source), -1.0, len(r.source))])) for r in answered]

    monkeypatch.setattr(LocalBackend, "submit", lambda _, request: requests.append(request))
    monkeypatch.setattr(LocalBackend, "poll", poll)
    return seen


def copy_case(name):
    """Copies a file or folder of `cases/` into the current folder, and returns its path there."""
    copy = shutil.copytree if (CASES / name).is_dir() else shutil.copy
    return Path(copy(CASES / name, Path(name).name))


def tree(folder):
    """Returns the bytes of each file in a folder, by its path."""
    paths = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def write_files(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
