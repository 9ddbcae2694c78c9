"""Runs the commands as users do."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from dempt_jax.text.documents import format_documents

AS_USERS_COMPILE = {"XLA_FLAGS": "", "JAX_DISABLE_MOST_OPTIMIZATIONS": "0"}

ROOT = Path(__file__).parents[2]


def real_data(name):
    if "DEMPT_DATA" not in os.environ:
        pytest.skip("set DEMPT_DATA")
    return Path(os.environ["DEMPT_DATA"], name)


def in_subprocess(name, *arguments, stdin="", prelude="", **environment):
    """`prelude` is Python code to run first, in the same process."""
    module = f"dempt_jax.{name}"
    program = f"{prelude}\nimport runpy; runpy.run_module({module!r}, run_name='__main__')"
    return subprocess.run(
        [sys.executable, *(["-c", program] if prelude else ["-m", module]), *map(str, arguments)],
        input=stdin,
        capture_output=True,
        encoding="utf-8",
        env=os.environ | environment,
        timeout=600,
    )


def flags(keys, exactly=False):
    """Unless `exactly`, a system that reads no context is spared the tests' usual size of it."""
    if not exactly and keys.get("system") in ("mt_lora", "mt_pt", "msp", "transformer"):
        keys = {key: value for key, value in keys.items() if key != "context.tokens"}
    return ["--config=base", *(f"--config.{key}={value}" for key, value in keys.items())]


def write_documents(path, documents):
    path.write_text(format_documents(documents), encoding="utf-8")
    return path


def assert_refused(result, *words):
    status, output, messages = result
    assert (status, output) == (2, "")
    *earlier, last = messages.splitlines()
    assert last.startswith("error: ") and all(word in last for word in words), last
    assert not any(line.startswith(("error", "Traceback")) for line in earlier)


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]
