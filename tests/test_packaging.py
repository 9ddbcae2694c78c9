"""An installed copy needs no checkout."""

import os
import shutil
import site
import subprocess
import sys
import zipfile

import pytest

from tests.support.commands import ROOT
from tests.support.marks import slow


@pytest.mark.skipif(not os.environ.get("DEMPT_DOWNLOAD"), reason="set DEMPT_DOWNLOAD=1")
@pytest.mark.parametrize("origin", ["wheel", slow("git")])
def test_it_trains_decodes_and_reports_in_an_empty_folder(origin, tmp_path):
    pip = [sys.executable, "-m", "pip", "--quiet"]
    source, target, empty = (tmp_path / name for name in ("source", "installed", "empty"))
    package = f"git+{ROOT.as_uri()}"
    if origin == "wheel":
        shutil.copytree(ROOT / "dempt_jax", source / "dempt_jax")
        for name in ("pyproject.toml", "README.md"):
            shutil.copy(ROOT / name, source)
        subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, source], check=True)
        (package,) = tmp_path.glob("*.whl")
    subprocess.run([*pip, "install", "--no-deps", "--target", target, package], check=True)

    assert bool([*target.rglob("*.so")]) == bool(shutil.which("c++"))

    def dempt(*arguments):
        # Without `site`, the checkout's editable installation cannot supply what is missing.
        paths = os.pathsep.join([str(target), os.environ["PYTHONPATH"], *site.getsitepackages()])
        command = [sys.executable, "-S", target / "bin/dempt", *arguments]
        subprocess.run(command, cwd=empty, env=os.environ | {"PYTHONPATH": paths}, check=True)

    empty.mkdir()
    (empty / "a.md").write_text("# Le chat dort.\n")
    short = "train.steps=2", "train.valid_bleu=False", "train.batch_tokens=256"
    dempt("train", "--config=small", *(f"--config.{key}" for key in short))
    dempt("decode", "--model=runs/small", "--input=a.md", "--output=b.md", "--beam=1")
    dempt("evaluate", "--reference=a.md", "--hypothesis=a.md", "--report=c.html")
    assert (empty / "b.md").read_text().startswith("# ") and "chrF" in (
        empty / "c.html"
    ).read_text()


@pytest.mark.skipif(not os.environ.get("DEMPT_DOWNLOAD"), reason="set DEMPT_DOWNLOAD=1")
def test_it_builds_without_a_compiler(tmp_path):
    command = [sys.executable, "-m", "pip", "-q", "wheel", "--no-deps", "-w", tmp_path, ROOT]
    subprocess.run(command, env=os.environ | {"CXX": str(tmp_path / "missing")}, check=True)
    names = zipfile.ZipFile(*tmp_path.glob("*.whl")).namelist()
    assert "dempt_jax/translator.py" in names and not any(name.endswith(".so") for name in names)
