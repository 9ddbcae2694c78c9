import http.server
import json
import shutil
import threading

import pytest
import safetensors.numpy

from dempt_jax import DemptError
from dempt_jax.models.llm.loading import find_backbone, load_backbone
from tests.support.commands import in_subprocess
from tests.support.tiny import edit_json


@pytest.fixture
def folder(llama, tmp_path):
    return shutil.copytree(llama, tmp_path / "backbone")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "gpt2"}, "model type 'gpt2'"),
        ({"rope_parameters": {"rope_type": "yarn"}}, "RoPE scaling 'yarn'"),
        ({"rope_scaling": {"type": "dynamic"}, "rope_parameters": None}, "RoPE scaling 'dynamic'"),
        ({"hidden_act": "gelu"}, "activation 'gelu'"),
        ({"quantization_config": {"bits": 4}}, "quantised"),
    ],
)
def test_an_unsupported_model_is_refused_from_its_config_alone(folder, changes, message):
    (folder / "model.safetensors").unlink()
    edit_json(folder / "config.json", **changes)
    with pytest.raises(DemptError, match=message):
        find_backbone(str(folder))


def drop_a_tensor(folder):
    tensors = safetensors.numpy.load((folder / "model.safetensors").read_bytes())
    del tensors["model.layers.1.mlp.up_proj.weight"]
    safetensors.numpy.save_file(tensors, folder / "model.safetensors")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda f: (f / "config.json").unlink(), "Cannot read .*config.json"),
        (lambda f: (f / "model.safetensors").unlink(), "has no model.safetensors"),
        (lambda f: (f / "model.safetensors").write_bytes(b"half"), "Download it again"),
        (lambda f: edit_json(f / "config.json", intermediate_size=7), "config.json implies"),
        (drop_a_tensor, "lack the tensor layers.1.mlp.up_proj.weight"),
    ],
)
def test_a_damaged_backbone_is_refused(folder, damage, message):
    damage(folder)
    with pytest.raises(DemptError, match=message):
        load_backbone(find_backbone(str(folder)))


class GatedHub(http.server.BaseHTTPRequestHandler):
    """As on the real Hub, a gated model's listing is public and its files are not."""

    def do_GET(self):
        commit, file = "a" * 40, {"type": "file", "path": "config.json", "size": 2, "oid": "b" * 40}
        body, code = b"{}", "GatedRepo" if "org/gated" in self.path else "RepoNotFound"
        if self.path.startswith("/api/models/org/gated"):
            info = {"id": "org/gated", "sha": commit, "siblings": [{"rfilename": "config.json"}]}
            body, code = json.dumps([file] if "/tree/" in self.path else info).encode(), ""
        self.send_response(401 if code else 200)
        self.send_header("X-Error-Code", code)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body * (self.command == "GET"))

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.mark.parametrize(
    ("name", "message"), [("org/gated", "is a gated model"), ("org/typo", "neither a folder nor")]
)
def test_a_gated_or_missing_model_gets_one_message(tmp_path, name, message):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), GatedHub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        result = in_subprocess(
            "train",
            "--config=dempt",
            f"--config.backbone.name={name}",
            f"--workdir={tmp_path / 'work'}",
            HF_ENDPOINT=f"http://127.0.0.1:{server.server_port}",
            HF_HOME=str(tmp_path / "hub"),
            HF_HUB_OFFLINE="0",
            no_proxy="127.0.0.1",
        )
        server.shutdown()
    assert result.returncode == 2
    (line,) = result.stderr.splitlines()
    assert message in line and name in line
