"""Tests how COMET is called, against stand-ins for its programs and for `nvidia-smi`."""

import json
import sys

import pytest

from tests.support.commands import assert_refused

#: Gives every segment the number of GPUs as its score.
COMET_SCORE = f"""#!{sys.executable}
import json, sys
flags = dict(flag.split("=") for flag in sys.argv if "=" in flag)
lines = open(sys.argv[sys.argv.index("--sources") + 1], "rb")
records = [{{"COMET": int(flags["--gpus"])}} for _ in lines]
json.dump({{"translations": records}}, open(flags["--to_json"], "w"))
"""


@pytest.mark.parametrize(
    ("gpu", "cuda_torch", "flags", "used", "warned"),
    [
        (True, True, [], 1, False),
        (True, False, [], 0, True),
        (False, True, [], 0, False),
        (True, True, ["--comet-gpus=0"], 0, False),
        (True, False, ["--comet-gpus=2"], 2, False),
    ],
)
def test_comet_takes_the_gpu_or_says_why_not(
    dempt, corpus, monkeypatch, tmp_path, gpu, cuda_torch, flags, used, warned
):
    programs = {
        "comet-score": COMET_SCORE,
        "nvidia-smi": f"#!/bin/sh\nexit {int(not gpu)}\n",
        "python": f"#!/bin/sh\nexit {int(not cuda_torch)}\n",
    }
    for name, text in programs.items():
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("DEMPT_CACHE", str(tmp_path / "cache"))
    files = f"--source={corpus[0]}", f"--reference={corpus[1]}", f"--hypothesis={corpus[1]}"
    _, output, messages = dempt("evaluate", *files, "--metrics=comet", "--json", *flags)
    assert json.loads(output)["systems"][0]["scores"]["comet"] == used
    assert messages.count("COMET runs on the CPU") == warned


def test_comet_alone_needs_no_reference(dempt, corpus, monkeypatch, tmp_path):
    checks = 'assert "--references" not in sys.argv and "kiwi" in flags["--model"]\n'
    (tmp_path / "comet-score").write_text(COMET_SCORE + checks)
    (tmp_path / "comet-score").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("DEMPT_CACHE", str(tmp_path / "cache"))
    arguments = "evaluate", f"--hypothesis={corpus[1]}", "--comet-gpus=1", "--json"
    results = json.loads(dempt(*arguments, f"--source={corpus[0]}")[1])
    assert results["systems"][0]["scores"] == {"comet": 1}
    assert results["signatures"]["comet"].startswith("nrefs:0")
    assert_refused(dempt(*arguments), "--reference")
    assert_refused(
        dempt(*arguments, f"--source={corpus[0]}", "--metrics=chrf"), "needs --reference"
    )
