"""The server over a real search: it translates as `Translator` does, and compiles only at first."""

import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import deepl
import httpx
import pytest

from dempt_jax import Translator
from dempt_jax.artifacts.folder import load_model
from dempt_jax.config.schema import MeshConfig
from dempt_jax.data.examples import Example
from dempt_jax.decoding import policies, sizes
from dempt_jax.text.glossary import Glossary
from tests.support.commands import ROOT, in_subprocess
from tests.support.engine import search_examples
from tests.support.marks import slow
from tests.support.processes import started
from tests.support.server import serving, until, warm_engine
from tests.support.tiny import SOURCES, examples_of

TERMS = {"chat": "cat", "livre": "book"}
#: The second is too long for the usual table, and the third is cut in parts.
TEXTS = [
    *("\n".join(document) for document in SOURCES),
    "Le chat " + "dort et rêve " * 9,
    "Il a faim, " * 25,
    "Voir %s et <b>le livre</b>.",
]


def shortened(model, max_tokens=64):
    text = replace(model.settings.text, max_tokens=max_tokens)
    return replace(model, settings=replace(model.settings, text=text))


@pytest.fixture
def small_tables(monkeypatch):
    """Makes the usual tables so narrow that some searches outgrow them."""
    monkeypatch.setattr(sizes, "SLOTS", 16)
    monkeypatch.setattr(sizes, "_SHORT_INPUT", 0)
    monkeypatch.setattr(policies, "_USUAL_TOKENS", 12)
    monkeypatch.setattr(policies, "_FEW_ROWS", 1)


def assert_serves_as_it_translates(model, folder, texts):
    expected = [
        Translator(model).records(text.split("\n"), raw=False, glossary=TERMS) for text in texts
    ]
    engine = warm_engine(model, batch_size=3)
    with serving([engine], folder / "store", glossary=Glossary.of(TERMS)) as server:
        compiled = server.metric("dempt_compilations_total")
        alone = [server.translate(text).json()["records"] for text in texts]
        with ThreadPoolExecutor(8) as pool:
            loaded = [r.json()["records"] for r in pool.map(server.translate, texts * 2)]
        for records, wanted in zip(alone + loaded, expected * 3, strict=True):
            assert [r["translation"] for r in records] == [r.translation for r in wanted]
            assert [r["flags"] for r in records] == [list(r.flags) for r in wanted]
        path = server.add(texts[0], format="lines")
        assert server.texts(path) == [record.translation for record in expected[0]]
        assert server.http.post(f"{path}/sentences/1/candidates").json()
        assert server.metric("dempt_compilations_total") == compiled > 0
    return engine


def test_answers_under_load_are_those_of_translator(model, tmp_path, small_tables):
    engine = assert_serves_as_it_translates(shortened(model), tmp_path, TEXTS)
    assert all(scheduler.row_steps for scheduler in (*engine.first, *engine.second))


@pytest.mark.parametrize(
    "system", ["concat", "target_context", "many_to_many", "mt_lora", slow("g_transformer")]
)
def test_other_systems(system, tmp_path, monkeypatch):
    monkeypatch.setattr(policies, "_FEW_ROWS", 1)  # Fewer sizes compile sooner.
    monkeypatch.chdir(ROOT / "tests/released/v1")
    model = load_model(Path(f"systems/{system}/work/model"), None, "auto", MeshConfig())
    assert_serves_as_it_translates(shortened(model.merged()), tmp_path, TEXTS)


def test_cancelling_and_outgrowing_change_no_other_translation(model, small_tables):
    model = shortened(model)
    engine = warm_engine(model, batch_size=3)
    examples = [replace(e, target_inputs=(), labels=()) for e in examples_of(model)]
    # It starts in the usual table, and its long output does not fit there.
    slots = engine.first[0].policy.most_slots
    examples.append(Example(9, 0, source=(examples[0].source * 9)[: slots - 12]))
    requests = [engine.submit(example) for example in examples[::-1]][::-1]
    assert engine.first[1].pending == 0
    finished = engine.step()
    running = [r for r in engine.first[0]._rows if r and r is not requests[-1]]
    waiting = [encoded.search for encoded in engine.first[0].intake._encoded]
    gone = {running[0], next(r for r in waiting if r is not requests[-1])}
    engine.cancel(gone)
    while engine.pending:
        finished += engine.step()
    kept = [request.example for request in requests if request not in gone]
    expected = search_examples(model, kept, engine.config)
    assert {r.example: h.tokens[: h.length].tolist() for r, (h,) in finished} == {
        example: h.tokens[: h.length].tolist() for example, h in expected
    }
    assert engine.first[1].row_steps


def is_up(client, process, status):
    assert process.popen.poll() is None, process.result()
    try:
        return client.get("/health").status_code in status
    except httpx.TransportError:
        return False


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def test_the_command_keeps_an_edit_through_a_kill_and_ends_on_sigterm(model_folder, tmp_path):
    port, store = free_port(), tmp_path / "store.sqlite"
    command = ["serve", "--model", model_folder, "--port", port, "--store", store, "--beam=1"]
    command += ["--batch-size=1", "--memory", store]
    client = httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=120, trust_env=False)
    with started(command) as (process,):
        until(lambda: is_up(client, process, (200, 503)), 300)
        added = client.post("/api/documents", files={"file": ("a.txt", "Bonjour. Elle sort.")})
        path, edit = (
            f"/api/documents/{added.json()['id']}",
            {"translation": "Hi.", "approved": True},
        )
        assert client.put(f"{path}/sentences/0", json=edit).status_code == 200
        process.popen.kill()
    with started(command) as (process,):
        until(lambda: is_up(client, process, [200]), 300)
        until(lambda: not client.get(path).json()["pending"])
        assert client.get(f"{path}/file").text.startswith("Hi. ")
        assert (
            client.post("/api/translate", json={"text": "Bonjour."}).json()["translation"] == "Hi."
        )
        process.popen.send_signal(signal.SIGTERM)
        status, _, messages = process.result()
    assert status == 0 and "Traceback" not in messages, messages


@pytest.mark.slow
@pytest.mark.skipif(not os.environ.get("DEMPT_DOWNLOAD"), reason="set DEMPT_DOWNLOAD=1")
def test_the_sample_model_picks_his_or_her_by_deepls_context(tmp_path):
    """It uses the README's `runs/dempt`, and trains that if it is not there."""
    work, port = ROOT / "runs/dempt", free_port()
    trained = in_subprocess("train", "--config", ROOT / "configs/dempt.py", "--workdir", work)
    assert trained.returncode == 0, trained.stderr
    url = f"http://127.0.0.1:{port}"
    command = [
        "serve",
        "--model",
        work,
        "--port",
        port,
        "--store",
        tmp_path / "s",
        "--batch-size=1",
    ]
    with started(command) as (process,), httpx.Client(base_url=url, trust_env=False) as client:
        until(lambda: is_up(client, process, [200]), 900)
        translator = deepl.Translator("any", server_url=url)
        for relative, word in (("Mon oncle", "His"), ("Ma tante", "Her")):
            found = translator.translate_text(
                "Sa maison est grande.", target_lang="EN-GB", context=f"{relative} habite à Lille."
            )
            assert found.text.startswith(f"{word} house")
