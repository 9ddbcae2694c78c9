"""Runs `decode` whole, with a function in the place of the model's search."""

import re
import shutil
from pathlib import Path

from dempt_jax.translation.clients import Client, Output

CASES = Path(__file__).parents[1] / "cases"


def shouted(text):
    """Capitals, but for placeholders and addresses."""
    return re.sub(
        r"(%\(\w+\)\w|%\w+%?|\{\w+\}|https://\S+)|.", lambda m: m[1] or m[0].upper(), text
    )


def script_search(monkeypatch, function=shouted):
    """Makes `function` the model, and returns the list of the sentences that it is given."""
    seen = []

    def translate(client, documents):
        for d in documents:
            for s, tokens in enumerate(client.sources[d]):
                if (d, s) in client.known:
                    yield client.recall(d, s)
                else:
                    seen.append(source := client.model.tokenizer.decode(tokens))
                    yield Output(d, s, function(source), False, -1.0, len(tokens))

    monkeypatch.setattr(Client, "translate", translate)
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
