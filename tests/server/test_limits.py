"""Who may call the server, what it refuses, and how it shares its rows, starts and stops."""

import gzip
import json
import re
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from dempt_jax.decoding.policies import rows_beside_short
from dempt_jax.server import uploads
from dempt_jax.server.settings import Access, Limits
from tests.support.commands import ROOT, assert_refused
from tests.support.server import until

LONG = "\n".join(f"phrase {n}" for n in range(10, 50))


@pytest.fixture
def pool():
    with ThreadPoolExecutor(4) as threads:
        yield threads


def sent(server, head, body=b""):
    """A connection on which this much of a request has been sent."""
    connection = socket.create_connection(("127.0.0.1", server.port), timeout=60)
    connection.sendall(f"{head}\r\nHost: localhost\r\n\r\n".encode() + body)
    return connection


def test_a_short_request_does_not_wait_for_a_long_document(server, pool):
    engine = server.engine
    engine.gate.clear()
    long = pool.submit(server.translate, LONG)
    until(lambda: engine.pending == engine.rows)
    short = pool.submit(server.translate, "court")
    until(lambda: server.metric("dempt_waiting_sentences") == 40 + 1 - engine.rows)
    engine.allow(engine.rows + 1)
    assert short.result(60).json()["translation"] == "COURT" and not long.done()
    engine.gate.set()
    assert long.result().json()["translation"] == LONG.upper()


def test_a_long_document_keeps_few_rows_for_a_while_after_a_short_request(server, pool):
    engine, rows = server.engine, []
    engine.gate.clear()
    long = pool.submit(server.translate, LONG)
    until(lambda: engine.pending == engine.rows)
    short = pool.submit(server.translate, "Oui.")
    until(lambda: server.metric("dempt_waiting_sentences") == 40 - engine.rows + 1)

    def step(step=engine.step):
        finished = step()
        rows.extend(engine.pending + 1 for _ in finished if "Oui." in engine.ended[:-1])
        return finished

    engine.step = step
    engine.gate.set()
    assert short.result().is_success and long.result().is_success
    assert set(rows[:6]) == {rows_beside_short(engine.rows)} and engine.rows in rows


def test_a_client_that_leaves_frees_its_rows(server):
    server.engine.gate.clear()
    body = json.dumps({"text": LONG}).encode()
    head = "POST /api/translate HTTP/1.1\r\nContent-Type: application/json"
    with sent(server, f"{head}\r\nContent-Length: {len(body)}", body):
        until(lambda: server.metric("dempt_running_sentences") == server.engine.rows)
    for name in ("running_sentences", "waiting_sentences", "jobs"):
        until(lambda name=name: server.metric(f"dempt_{name}") == 0)
    assert server.engine.ended == []


def test_a_full_queue_is_refused_at_once(start, pool):
    server = start(limits=Limits(max_queue=2))
    server.engine.gate.clear()
    waiting = [pool.submit(server.translate, "un") for _ in range(2)]
    until(lambda: len(server.service.jobs) == 2)
    with sent(server, "POST /v2/document HTTP/1.1\r\nContent-Length: 9999") as connection:
        answer = connection.recv(4096)
    assert answer.startswith(b"HTTP/1.1 429") and b"retry-after" in answer
    assert [server.upload("a.txt", "un").status_code for _ in range(3)] == [201, 201, 429]
    server.engine.gate.set()
    assert [own.result().status_code for own in waiting] == [200, 200]
    assert server.translate("un").status_code == 200


def test_sizes_are_limited(start, monkeypatch):
    server = start(limits=Limits(max_request=1, max_upload=4))
    for path in ("/translate", "/api/documents"):  # The answer comes before the body.
        with sent(server, f"POST {path} HTTP/1.1\r\nContent-Length: 99999") as connection:
            assert connection.recv(4096).startswith(b"HTTP/1.1 413")
    chunks, headers = (
        iter([b'{"text": "', b"a" * 2000, b'"}']),
        {"Content-Type": "application/json"},
    )
    response = server.http.post("/v2/translate", content=chunks, headers=headers)
    assert response.status_code == 413 and "1 KiB" in response.json()["message"]
    assert server.upload("a.txt", "un\n\n" * 1024).status_code == 201
    assert server.upload("a.txt", "un\n\n" * 1025).status_code == 413
    assert server.upload("a.txt.gz", gzip.compress(b"un\n" * 10**6)).status_code == 413
    monkeypatch.setattr(uploads, "MOST_SENTENCES", 3)
    assert server.translate("a\nb\nc\nd").status_code == 413


def test_other_sites_are_turned_away(start):
    server = start(access=Access(hosts=("mt.example",)))

    def status(method, path, **headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        form = {"q": "un", "source": "fr", "target": "en"} if method == "POST" else None
        response = server.http.request(method, path, headers=headers, data=form)
        assert not any(name.startswith("access-control") for name in response.headers)
        return response.status_code

    for origin in ("https://other.example", "null", "http://127.0.0.1:1"):
        assert status("POST", "/translate", Origin=origin) == 403
    assert status("POST", "/translate", Origin=server.url) == 200
    for site in ("cross-site", "same-site"):
        assert status("GET", "/api/documents", Sec_Fetch_Site=site) == 403
        assert status("GET", "/", Sec_Fetch_Site=site) == 200
    for host in ("other.example", "localhost.other.example:80", "127.0.0.1.other.example"):
        assert status("GET", "/api/documents", Host=host) == 403
    for host in ("localhost:5000", "[::1]:5000", "[::1]", "MT.example"):
        assert status("GET", "/api/documents", Host=host) == 200
    assert server.http.get("/").headers["X-Frame-Options"] == "DENY"


def test_every_route_but_a_few_needs_the_key(start):
    server, opened = start(access=Access("secret")), set()
    for path, methods in server.http.get("/openapi.json").json()["paths"].items():
        for method in methods:
            filled = re.sub(r"\{\w+\}", "0", path)
            response = server.http.request(method, filled, headers={"Authorization": "Bearer no"})
            opened |= set() if response.status_code in (401, 403) else {path}
    assert opened == {"/health", "/languages", "/download_file/{name}/{key}"}
    headers = {"Authorization": "Bearer secret", "Host": "any.example"}
    assert server.http.get("/api/documents", headers=headers).json() == []


def test_health_waits_for_the_warm_up_and_documents_wait_with_it(start):
    server = start(warm=False)
    assert server.http.get("/health").status_code == server.translate("un").status_code == 503
    path = f"/api/documents/{server.upload('a.txt', 'un').json()['id']}"
    server.engine.warm.set()
    assert server.texts(path) == ["UN"] and server.http.get("/health").status_code == 200
    assert 'dempt_request_seconds_count{route="/health",status="503"} 1.0' in (
        server.http.get("/metrics").text
    )


def test_a_signal_lets_requests_end_and_their_files_be_fetched(server, pool):
    server.engine.gate.clear()
    running = pool.submit(server.translate, "un")
    form, files = {"target_lang": "EN"}, {"file": ("a.txt", b"deux")}
    handle = server.http.post("/v2/document", data=form, files=files).json()
    until(lambda: len(server.service.jobs) == 2)
    server.listener.handle_exit(signal.SIGTERM, None)
    assert server.http.get("/health").status_code == server.translate("trois").status_code == 503
    server.engine.gate.set()
    assert running.result().json()["translation"] == "UN"
    until(lambda: not server.service.jobs)
    server.thread.join(0.5)
    path = f"/v2/document/{handle.pop('document_id')}/result"
    assert server.http.post(path, json=handle).text == "DEUX"
    server.thread.join(60)
    assert not server.thread.is_alive()


def test_an_engines_failure_ends_its_requests_and_the_server(start, monkeypatch):
    server = start()
    monkeypatch.setattr(server.engine, "step", lambda: 1 / 0)
    assert server.translate("un").status_code == 503
    server.thread.join(60)
    with pytest.raises(ZeroDivisionError):
        start.stop_all()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--host", "192.0.2.1"], ["--api-key", "--no-api-key"]),
        (["--api-key", ""], ["API key"]),
        (["--max-queue", "0"], ["max_queue"]),
        (["--port", "70000"], ["Cannot listen"]),
        (["--store", "notes.txt"], ["notes.txt", "not a database"]),
    ],
)
def test_the_command_refuses(dempt, model_folder, tmp_path, monkeypatch, flags, words):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("DEMPT_API_KEY", raising=False)
    (tmp_path / "notes.txt").write_text("These notes must stay as they are.\n" * 9)
    assert_refused(dempt("serve", "--model", model_folder, "--port", 0, *flags), *words)
    assert (tmp_path / "notes.txt").read_text().startswith("These notes")


def test_the_images_command_line_does_not_start_without_a_key(dempt, model_folder, monkeypatch):
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("It listens."))
    monkeypatch.delenv("DEMPT_API_KEY", raising=False)
    lines = (ROOT / "launch/serve.Dockerfile").read_text().splitlines()
    parts = [line.split(" ", 1)[1] for line in lines if line.startswith(("ENTRYPOINT", "CMD"))]
    program, *arguments = (word for part in parts for word in json.loads(part))
    assert program == "dempt"
    arguments[arguments.index("/model")] = model_folder
    assert_refused(dempt(*arguments), "--host 0.0.0.0", "--api-key")
