"""Tests that need a fresh process: the compilation cache, other devices, full optimisation."""

import pytest

from tests.support.commands import AS_USERS_COMPILE, flags, in_subprocess
from tests.support.processes import losses

OWN_CACHE = """
import os
del os.environ["JAX_COMPILATION_CACHE_DIR"]
del os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"]
"""


def test_a_new_file_of_like_size_compiles_nothing(model_folder, tmp_path):
    def entries_after(text):
        result = in_subprocess(
            "decode",
            "--model",
            model_folder,
            stdin=text,
            prelude=OWN_CACHE,
            DEMPT_CACHE=str(tmp_path),
        )
        assert result.returncode == 0 and len(result.stdout.splitlines()) == text.count("\n")
        return set(tmp_path.glob("compiled/*-cache"))

    first = entries_after("Le chat dort.\nIl a faim.\nElle sort.\n")
    assert first and first == entries_after("Marie lit.\nElle a un livre.\n<d>\nBonjour.\n")


def test_two_devices_and_no_place_for_the_cache_change_no_translation(dempt, model_folder, corpus):
    options = "--model", model_folder, "--input", corpus[0], "--batch-size=4", "--dtype=float32"
    result = in_subprocess(
        "decode",
        *options,
        prelude=OWN_CACHE,
        DEMPT_CACHE=str(corpus[0]),
        JAX_PLATFORMS="cpu",
        JAX_NUM_CPU_DEVICES="2",
        **AS_USERS_COMPILE,
    )
    assert (result.returncode, result.stdout) == dempt("decode", *options)[:2]
    expected = "warning: ", "Translating", str(corpus[0])
    assert all(line.startswith(expected) for line in result.stderr.splitlines())


def test_the_optimising_compiler_trains_alike(dempt, keys, tmp_path):
    arguments = *flags(keys | {"train.steps": 3}), "--workdir"
    assert in_subprocess("train", *arguments, tmp_path / "a", **AS_USERS_COMPILE).returncode == 0
    assert dempt("train", *arguments, tmp_path / "b")[0] == 0
    assert losses(tmp_path / "a") == pytest.approx(losses(tmp_path / "b"), abs=1e-4) != []
