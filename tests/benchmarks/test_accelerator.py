"""Runs the accelerator check at its tiny size, and its runner on parts that go wrong."""

import json
import os
import subprocess
import sys
import time

import pytest

from benchmarks.accelerator import attention, report
from benchmarks.accelerator.device import stated_peak
from benchmarks.accelerator.job import Failed, Job, require_within
from benchmarks.accelerator.parts import PARTS, TOTAL_SECONDS, Part
from benchmarks.accelerator.runner import Runner
from dempt_jax.models.kernels.choice import FUSED
from dempt_jax.models.kernels.chunked import chunked_attention
from tests.support.commands import ROOT

ENTRIES = """
import logging, os, time
from benchmarks.accelerator.job import Skipped, require_within

def hang(job):
    (job.folder / "pid").write_text(str(os.getpid()))
    time.sleep(60)
def crash(job):
    print("last words", flush=True)
    os._exit(7)
def throw(job): return {}["key"]
def err(job): return require_within({"loss": 0.5}, 0.1)
def skip(job): raise Skipped("not here")
def work(job):
    logging.getLogger("dempt_jax").warning("slow path")
    return {"answer": 1}
"""


def check(tmp_path, *flags):
    """Runs the command, with PyTorch visible, and returns its status, output and results."""
    command = [sys.executable, "-m", "benchmarks.accelerator", f"--json={tmp_path / 'a.json'}"]
    result = subprocess.run(
        [*command, "--time-factor=5", *flags],
        cwd=ROOT,
        env=os.environ | {"PYTHONPATH": "", "JAX_PLATFORMS": "cpu"},
        capture_output=True,
        text=True,
    )
    return result.returncode, result.stdout, json.loads((tmp_path / "a.json").read_text())


def test_a_system_and_timed_parts_pass_at_the_tiny_size(tmp_path):
    names = ["mt_pt", "train", "decode"]
    status, output, results = check(tmp_path, "--tiny", "--parts", *names)
    assert status == 0, results
    assert list(results["parts"]) == ["device", "workload", *names]
    assert {part["status"] for part in results["parts"].values()} == {"passed"}
    assert results["speed"]["train"]["share_of_peak"] > 0 and "of the measured peak" in output
    assert results["speed"]["decode"]["seconds_a_sentence"] > 0


@pytest.mark.slow
def test_every_part_passes_at_the_tiny_size(tmp_path):
    status, _, results = check(tmp_path, "--tiny")
    assert status == 0, results
    assert [part["status"] for part in results["parts"].values()] == ["passed"] * len(PARTS)
    assert all(results["speed"][name]["ratio_to_pytorch"] > 0 for name in ("train", "decode"))


@pytest.mark.slow
def test_a_cpu_refuses_the_7b_shape(tmp_path):
    status, output, results = check(tmp_path, "--parts", "train")
    assert status == 1 and "--tiny" in output
    assert [part["status"] for part in results["parts"].values()] == ["failed", "failed", "not run"]


def test_no_part_that_goes_wrong_hides_another(tmp_path, monkeypatch):
    (tmp_path / "entries.py").write_text(ENTRIES)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    names, reported = ["crash", "throw", "err", "skip", "work"], []
    parts = [
        Part("hang", "entries:hang", 2),
        Part("dependent", "entries:work", 30, needs="hang"),
        *(Part(name, f"entries:{name}", 30) for name in names),
    ]
    runner = Runner(tmp_path, tiny=True, on_outcome=reported.append)
    runner.run(parts, deadline=time.monotonic() + 60, jobs=2)
    # The deadline cuts a part's own limit short, and leaves no time for the next.
    late = [Part("cut", "entries:hang", 30), Part("late", "entries:work", 30)]
    runner.run(late, deadline=time.monotonic() + 0.2)

    outcomes = runner.outcomes
    assert {name: outcome["status"] for name, outcome in outcomes.items()} == {
        **dict.fromkeys(["hang", "cut"], "timed out"),
        **dict.fromkeys(["crash", "throw", "err"], "failed"),
        **dict.fromkeys(["dependent", "late"], "not run"),
        "skip": "skipped",
        "work": "passed",
    }
    assert reported.index("crash") < reported.index("hang") and outcomes["cut"]["seconds"] < 10
    assert "status 7" in outcomes["crash"]["reason"] and "last words" in outcomes["crash"]["log"]
    assert "Traceback" in outcomes["throw"]["log"]
    assert outcomes["err"]["figures"]["errors"] == {"loss": 0.5}
    assert "warning: slow path" in report.describe_part("work", outcomes["work"])
    assert set(report.unsuccessful(outcomes)) == set(outcomes) - {"skip", "work"}
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "hang/pid").read_text()), 0)


def test_the_timed_parts_leave_time_for_the_others():
    untimed = TOTAL_SECONDS - sum(part.seconds for part in PARTS if part.timed)
    assert untimed >= PARTS[0].seconds + max(part.seconds for part in PARTS if not part.timed)
    assert TOTAL_SECONDS < 9 * 60


def test_attention_passes_and_a_kernel_without_alibi_fails(tmp_path, monkeypatch):
    def without_alibi(query, key, value, pattern):
        return chunked_attention(query, key, value, pattern._replace(slopes=None))

    job = Job(tmp_path, tiny=True)
    attention.check(job)
    for platform in ("cpu", *FUSED):
        monkeypatch.setitem(FUSED, platform, without_alibi)
    with pytest.raises(Failed, match="BLOOM, output"):
        attention.check(job)


def test_nan_is_not_within_any_tolerance():
    with pytest.raises(Failed, match="loss by nan"):
        require_within({"loss": float("nan")}, 1)


def test_an_h100s_figures_are_set_beside_the_goals():
    figures = {
        "device": {"count": 1, "peak_flops": stated_peak("NVIDIA H100 80GB HBM3")},
        "train": {"useful_flops": 593.4e12, "sentences_a_second": 90},
        "torch-train": {"sentences_a_second": 60},
        "decode": {"sentences_a_second": 40},
    }
    outcomes = {name: {"status": "passed", "figures": own} for name, own in figures.items()}
    outcomes["torch-decode"] = {"status": "timed out"}
    assert report.summary(outcomes, tiny=False).strip().splitlines() == [
        "Training: 60% of the stated peak, 1.50 times PyTorch's speed. "
        "The goal on one H100, 50%, is met.",
        "Beam 4: 0.025 s a sentence. The goal on one H100, 0.02 s, is missed.",
        "These parts did not pass: torch-decode.",
    ]
    assert stated_peak("NVIDIA H100 PCIe") is None
