"""Tests what `./run` and the manual install, against stand-ins for pip and `nvidia-smi`."""

import os
import re
import subprocess
import tomllib

import pytest

from tests.support.commands import ROOT

H100 = "echo 'GPU 0: NVIDIA H100 80GB HBM3 (UUID: GPU-0)'"
NO_DRIVER = "echo 'NVIDIA-SMI has failed: it could not communicate with the driver'; exit 9"
NO_GPU = "echo 'No devices found.'"
CPU_INDEX = "--index-url https://download.pytorch.org/whl/cpu"

#: Records each installation that succeeds. Only PyTorch's own index has its CPU build.
PYTHON = """
[ "$2" = pip ] || exit 0
case "$*" in *--index-url*) ;; *+cpu*) [ -n "$HAS_CPU_TORCH" ] || exit 1 ;; esac
shift 5
echo "$*" >>"$DEMPT_VENV/calls"
"""


@pytest.fixture
def installed_by(tmp_path):
    """Gives a function that runs `./run`, and returns the arguments of each `pip install`."""
    (tmp_path / "bin").mkdir()

    def run(command, nvidia_smi, **variables):
        programs = {"python": PYTHON, "pip": "", "uname": "echo Linux", "nvidia-smi": nvidia_smi}
        for name, text in programs.items():
            (tmp_path / "bin" / name).write_text(f"#!/bin/sh\n{text}\n")
            (tmp_path / "bin" / name).chmod(0o755)
        (tmp_path / "calls").write_text("")
        variables |= {"DEMPT_VENV": str(tmp_path), "PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}
        subprocess.run([ROOT / "run", command], env=variables, check=True)
        return (tmp_path / "calls").read_text().replace(str(ROOT), ".").splitlines()

    return run


def test_a_gpu_gets_jaxs_cuda_build_once_even_if_it_comes_later(installed_by):
    assert installed_by("decode", NO_DRIVER) == ["--editable ."]
    assert installed_by("decode", NO_GPU) == []
    assert installed_by("decode", H100, JAX_PLATFORMS="cpu") == []
    assert installed_by("decode", H100) == ["--editable .[cuda]"]
    assert installed_by("decode", H100) == []


@pytest.mark.parametrize("command", ["test", "benchmark"])
def test_pytorchs_cpu_build_comes_first(installed_by, command):
    torch, package = installed_by(command, H100)
    assert re.fullmatch(rf"torch==\S+\+cpu {CPU_INDEX}", torch)
    assert package == f"--editable .[{command},cuda]"
    torch, package = installed_by(command, NO_GPU, HAS_CPU_TORCH="1")
    assert torch.endswith("+cpu") and package == f"--editable .[{command}]"


def test_the_extras_name_jaxs_builds():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for name in ("cuda", "tpu"):
        (requirement,) = project["optional-dependencies"][name]
        assert requirement.startswith(f"jax[{name}")


def test_no_install_line_brings_pytorchs_cuda_build_beside_jax():
    files = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("launch/*")]
    needs_torch = re.compile(r"pip install .*(\[[a-z,]*(convert|test|benchmark)|\btorch\b)")
    checked = []
    for file in files:
        lines = file.read_text().replace("\\\n", "").splitlines()
        for previous, line in zip(["", *lines], lines, strict=False):
            # The benchmark's peer needs CUDA, and has an environment of its own.
            if needs_torch.search(line) and not line.startswith("peer/bin/pip"):
                assert "--torch-backend cpu" in line or CPU_INDEX in previous + line, (file, line)
                checked.append(file.name)
    assert {"reproducing.md", "scaling.md", "Dockerfile", "tpu-worker.sh"} <= set(checked)
