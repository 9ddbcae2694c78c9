import importlib.metadata
import os
import shutil
import sys
import tempfile
from pathlib import Path

import hypothesis
import pytest

# Many tests and their subprocesses compile the same programs. The cache lasts for one test run.
_cache = tempfile.TemporaryDirectory(prefix="dempt-tests-", ignore_cleanup_errors=True)
os.environ.setdefault("DEMPT_CACHE", _cache.name)
os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", _cache.name)
os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.1")
# Compiling is most of the tests' time, and these make it eight times as fast. Tests that pass
# `AS_USERS_COMPILE` to a process go without. XLA aborts on a flag that it does not know.
if importlib.metadata.version("jaxlib").startswith("0.10."):
    os.environ.setdefault("XLA_FLAGS", "--xla_cpu_use_fusion_emitters=false")
os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
# The tolerances are float32's, so an accelerator must not round products to less.
os.environ.setdefault("JAX_DEFAULT_MATMUL_PRECISION", "highest")
os.environ["HF_HUB_OFFLINE"] = "0" if os.environ.get("DEMPT_DOWNLOAD") else "1"

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=60,
    database=None,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("slow") and not os.environ.get("DEMPT_SLOW"):
            item.add_marker(pytest.mark.skip(reason="set DEMPT_SLOW=1"))


def pytest_unconfigure():
    _cache.cleanup()


@pytest.fixture(scope="session", autouse=True)
def without_torch_in_subprocesses():
    paths = Path(__file__).parent / "support/without_torch", os.environ.get("PYTHONPATH")
    os.environ["PYTHONPATH"] = os.pathsep.join(str(path) for path in paths if path)


@pytest.fixture(scope="module", autouse=True)
def within_the_limit_on_memory_maps():
    """Each compiled program holds several maps, and XLA crashes once Linux refuses one more."""
    maps = Path("/proc/self/maps")
    if "jax" in sys.modules and maps.exists() and maps.read_bytes().count(b"\n") > 30_000:
        sys.modules["jax"].clear_caches()


@pytest.fixture(scope="session")
def backbones(tmp_path_factory):
    """For each family: its folder, and the Hugging Face model that was saved there."""
    from tests.support.tiny import GEMMA2, GEMMA3, save_backbone

    options = {"llama": {}, "bloom": {}, "mistral": {"sliding_window": 14}, "qwen3": {}}
    options |= {"gemma2": GEMMA2, "gemma3_text": GEMMA3}
    folders = {family: tmp_path_factory.mktemp(family) for family in options}
    return {f: (folder, save_backbone(folder, f, **options[f])) for f, folder in folders.items()}


@pytest.fixture(scope="session")
def chat(tmp_path_factory):
    """A folder with an instruction-tuned backbone, the model, and its tokeniser."""
    from tests.support.chat import save_chat_backbone

    return save_chat_backbone(tmp_path_factory.mktemp("chat"))


@pytest.fixture
def tiny_default(chat, monkeypatch, tmp_path):
    """Puts the default translator on that backbone, and runs the test in an empty folder."""
    from dempt_jax.artifacts.default import _warn_of
    from dempt_jax.config import default

    _warn_of.cache_clear()
    monkeypatch.setattr(default, "BACKBONE", str(chat[0]))
    monkeypatch.setitem(default.SEARCH, "length_ratio", 0.1)
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def llama(backbones):
    return backbones["llama"][0]


@pytest.fixture(scope="session")
def model(llama):
    from tests.support.tiny import adapted

    return adapted(llama)[0]


@pytest.fixture(scope="session")
def model_folder(model, tmp_path_factory):
    from dempt_jax.artifacts.folder import save_model

    folder = tmp_path_factory.mktemp("work") / "model"
    save_model(model, folder, {"step": 0})
    return folder


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    """The source file and the target file."""
    from tests.support.commands import write_documents
    from tests.support.tiny import SOURCES, TARGETS

    folder = tmp_path_factory.mktemp("corpus")
    return write_documents(folder / "a.fr", SOURCES), write_documents(folder / "a.en", TARGETS)


@pytest.fixture(scope="session")
def keys(llama, corpus):
    """The config of a short run, without validation."""
    return {
        "backbone.name": str(llama),
        "backbone.dtype": "float32",
        "data.source_lang": "fr",
        "data.target_lang": "en",
        "data.train.source": str(corpus[0]),
        "data.train.target": str(corpus[1]),
        "context.tokens": 12,
        "prompt.length": 5,
        "decode.raw": True,
        "train.epochs": 3,
        "train.batch_tokens": 128,
        "train.log_every": 1,
        "train.checkpoint_every": 2,
    }


@pytest.fixture
def dempt(capsys):
    """Runs a command in this process, and gives its exit status, output and messages."""
    from dempt_jax.cli.main import main

    def run(*arguments):
        capsys.readouterr()
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def decode(dempt, model_folder, tmp_path, monkeypatch):
    """Runs `decode` in an empty folder, with a model that writes its source in capitals.

    `decode.seen` has what that model was given, and `decode.records()` reads the report.
    """
    from tests.support.commands import json_lines
    from tests.support.scripted import script_search
    from tests.support.tiny import edit_json

    def run(source, *arguments, pair=("fr", "en")):
        edit_json(model / "model.json", source_lang=pair[0], target_lang=pair[1])
        reporting = () if "--report" in arguments else ("--report", tmp_path / "report.jsonl")
        flags = "--model", model, "--raw=False", "--input", source, *reporting
        return dempt("decode", *flags, *arguments)

    model = run.model = shutil.copytree(model_folder, tmp_path / "model")
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    run.seen = script_search(monkeypatch)
    run.records = lambda: json_lines((tmp_path / "report.jsonl").read_text())
    return run


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    program = next(filter(None, map(shutil.which, ["chromium", "google-chrome"])), None)
    if not program:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("install chromium")
    with sync_playwright() as driver:
        yield driver.chromium.launch(
            executable_path=program, args=["--disable-gpu", "--disable-quic"]
        )
