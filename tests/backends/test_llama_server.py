"""`--endpoint` against llama.cpp's real server, on loopback."""

import contextlib
import os
import shutil
import subprocess
from pathlib import Path

import httpx
import pytest

from tests.server.test_engine import free_port
from tests.support.commands import assert_refused, json_lines
from tests.support.server import until

pytestmark = pytest.mark.skipif(not os.environ.get("DEMPT_DOWNLOAD"), reason="set DEMPT_DOWNLOAD=1")


@pytest.fixture
def url(tmp_path):
    import gguf
    from huggingface_hub import snapshot_download

    from benchmarks.speed.gguf_file import write_gguf

    if not shutil.which("llama-server"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("install llama-server")
    files = ["*.json", "model.safetensors", "merges.txt"]
    folder = snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=files)
    write_gguf(Path(folder), tmp_path / "a.gguf", gguf.GGMLQuantizationType.Q8_0, "smollm")
    address = f"http://127.0.0.1:{(port := free_port())}"
    command = [
        "llama-server",
        "--model",
        tmp_path / "a.gguf",
        "--api-key",
        "secret",
        "--threads",
        "1",
    ]
    with subprocess.Popen([*command, "--host", "127.0.0.1", "--port", str(port)]) as process:

        def is_up():
            assert process.poll() is None
            with contextlib.suppress(httpx.TransportError):
                return httpx.get(f"{address}/health", trust_env=False).is_success

        try:
            until(is_up, 120)
            yield address
        finally:
            process.kill()


def test_it_translates_after_examples_and_needs_its_key(dempt, url, tmp_path, monkeypatch):
    (tmp_path / "a.md").write_text("# Le chat est noir.\n")
    shots = "Le chien est petit.\tThe dog is small.\nLa maison est grande.\tThe house is big.\n"
    (tmp_path / "shots.tsv").write_text(shots)
    monkeypatch.chdir(tmp_path)
    flags = [
        "decode",
        "--endpoint",
        url,
        "--endpoint-model=a",
        "--source-lang=fr",
        "--target-lang=en",
    ]
    flags += ["--input=a.md", "--examples=shots.tsv", "--length-margin=8", "--report=report"]
    assert_refused(dempt(*flags), "status 401")
    monkeypatch.setenv("DEMPT_ENDPOINT_KEY", "secret")
    status, output, messages = dempt(*flags)
    assert status == 0 and output.startswith("# The ") and " is " in output, (output, messages)
    assert [record["flags"] for record in json_lines(Path("report").read_text())] == [[]]
