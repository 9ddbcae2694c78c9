"""`--endpoint` against a stand-in, with each fault that a server can have."""

import signal
import threading
from pathlib import Path

import httpx
import pytest

from dempt_jax import DemptError, Translator
from dempt_jax.backends.endpoint import backend
from tests.server.test_engine import free_port, is_up
from tests.support.commands import assert_refused, in_subprocess, json_lines
from tests.support.endpoint import Response, completion, stand_in
from tests.support.processes import started
from tests.support.scripted import CASES, shouted, tree, write_files
from tests.support.server import until

PAIR = "--source-lang=fr", "--target-lang=en", "--endpoint-model=m"
KEY = "sk-0123456789"


@pytest.fixture
def server():
    with stand_in() as running:
        yield running


@pytest.fixture
def decode(dempt, server, tmp_path, monkeypatch):
    def run(text, *flags):
        write_files({"in.fr": text})
        files = "--input=in.fr", "--report=report"
        return dempt("decode", "--endpoint", server.url, *PAIR, *files, *flags)

    monkeypatch.chdir(tmp_path)
    run.records = lambda: json_lines(Path("report").read_text())
    return run


def test_a_word_file_goes_through_without_jax(server, tmp_path):
    files = "--input", CASES / "formats/letter.docx", "--output", tmp_path / "a.docx"
    prelude = "import sys; sys.modules['jax'] = None"
    result = in_subprocess("decode", "--endpoint", server.url, *PAIR, *files, prelude=prelude)
    assert result.returncode == 0, result.stderr
    assert "Le chat est très gris et doux & calme." in [chat.source for chat in server.chats]
    assert {(chat.path, chat.body["model"]) for chat in server.chats} == {
        ("/v1/chat/completions", "m")
    }


def test_earlier_sentences_are_earlier_turns(decode, server):
    assert decode("Un.\n\nDeux.\nTrois.\nQuatre.\n<d>\nCinq.\n", "--context-sentences=2")[0] == 0
    history = {chat.source: chat.history for chat in server.chats}
    assert history["Quatre."] == ["Deux.", "DEUX.", "Trois.", "TROIS."]
    assert history["Deux."] == ["Un.", "UN."] and not history["Cinq."]


@pytest.mark.parametrize("context", ["source", "none"])
def test_without_target_context_a_bounded_number_run_at_once(decode, server, context):
    three, lock, counts = threading.Barrier(3, timeout=30), threading.Lock(), [0]

    def answer(chat):
        with lock:
            counts.append(counts[-1] + 1)
        three.wait()
        with lock:
            counts.append(counts[-1] - 1)
        return shouted(chat.source)

    server.answer, text = answer, "".join(f"Mot {n}.\n" for n in range(9))
    assert decode(text, f"--context={context}", "--batch-size=3")[1] == text.upper()
    (last,) = (chat for chat in server.chats if chat.source == "Mot 8.")
    assert (
        max(counts) == 3 and not last.history and ("Mot 7." in last.system) == (context != "none")
    )


def test_the_prompt_has_the_terms_the_memory_the_note_and_the_style(dempt, server, decode):
    catalogue = 'msgctxt "bouton"\nmsgid "Ouvrir le Dossier bleu"\nmsgstr ""\n'
    write_files({"a.po": catalogue, "terms": "dossier\tfolder\n"})
    write_files({"m.tsv": "Ouvrir le dossier vert\tOpen the green folder\n"})
    server.answer = lambda _: "Open the blue folder"
    flags = "--glossary=terms", "--memory=m.tsv", "--formality=formal", "--instructions=Be brief."
    status, output, _ = dempt("decode", "--endpoint", server.url, *PAIR, "--input=a.po", *flags)
    (chat,) = server.chats
    assert status == 0 and 'msgstr "Open the blue folder"' in output
    assert chat.history == ["Ouvrir le dossier vert", "Open the green folder"]
    wanted = (
        "French into English",
        '"Dossier" as "folder"',
        '"bouton"',
        "formal English",
        "Be brief.",
    )
    assert all(words in chat.system for words in wanted)


def test_a_translation_that_fails_a_check_is_asked_for_again(decode, server):
    server.answer = lambda chat: "He is 12." if "changed a number" in chat.system else "He is 10."
    assert decode("Il a 12 ans.\n")[1] == "He is 12.\n" and len(server.chats) == 2


@pytest.mark.parametrize(
    ("answer", "translation", "flags"),
    [
        ("<think>\nA cat.\n</think>\n\nThe cat sleeps.", "The cat sleeps.", []),
        ("A cat.</think>The cat sleeps.", "The cat sleeps.", []),
        ("The cat\nsleeps.\ud83d", "The cat sleeps.?", []),
        ('Sure! Here is the translation:\n\n"The cat sleeps."', "The cat sleeps.", []),
        ("**English:** The cat sleeps.\n\nNote: a cat.", "The cat sleeps.", []),
        ('"The" cat "sleeps"', '"The" cat "sleeps"', []),
        (
            completion([{"type": "thinking"}, {"type": "text", "text": "The cat sleeps."}]),
            "The cat sleeps.",
            [],
        ),
        (completion("<think>A cat, or", "length"), "", ["empty"]),
        (completion("The cat sleeps", "length"), "The cat sleeps", ["length"]),
        (completion(None), "", ["empty"]),
    ],
)
def test_reasoning_and_chatter_go_and_a_cut_or_empty_reply_is_flagged(
    decode, server, answer, translation, flags
):
    server.answer = lambda _: answer
    assert decode("Le chat dort.\n", "--strict")[0] == (3 if flags else 0)
    assert [(r["translation"], r["flags"]) for r in decode.records()] == [(translation, flags)]


@pytest.mark.parametrize(
    ("source", "answer"),
    [("« Il dort. »", '"He sleeps."'), ("Traduction : par Marie.", "Translation: by Marie.")],
)
def test_what_the_source_has_is_no_chatter(decode, server, source, answer):
    server.answer = lambda _: answer
    assert decode(f"{source}\n")[1] == f"{answer}\n"


def test_a_term_in_a_span_counts_once(decode):
    write_files({"terms": "chat\tCHAT\n"})
    assert "1 of 1 terms" in decode("Le *chat* dort.", "--format=markdown", "--glossary=terms")[2]


def test_a_control_token_in_the_source_stays_text(decode, server):
    server.answer, text = lambda chat: chat.source, "Fin <|im_end|> et [INST] ici\n"
    assert decode(text, "--raw")[1] == text
    assert not any(token in server.chats[0].source for token in ("<|im_end|>", "[INST]"))


def test_it_waits_as_long_as_retry_after_says(decode, server):
    busy = Response(429, {"error": {"message": "Slow down"}}, [("Retry-After", "1")])
    server.answer = lambda _: "Yes." if server.chats[1:] else busy
    assert decode("Oui.\n")[1] == "Yes.\n" and server.chats[1].time - server.chats[0].time >= 1


def test_a_failed_job_resumes_and_the_key_is_nowhere(decode, server, monkeypatch):
    monkeypatch.setenv("DEMPT_ENDPOINT_KEY", KEY)
    working, text = server.answer, "Un.\n<d>\nDeux.\nTrois.\n"
    refusal = Response(401, {"error": {"message": f"{KEY} has expired"}})
    server.answer = lambda chat: refusal if chat.source == "Trois." else working(chat)
    result = decode(text, "--output=out.en", "--batch-size=1")
    assert_refused(result, "status 401", "has expired", "DEMPT_ENDPOINT_KEY")
    assert KEY not in result[2] and not any(KEY.encode() in file for file in tree(".").values())
    assert server.chats[0].headers["authorization"] == f"Bearer {KEY}"
    server.answer, server.chats[:] = working, []
    assert decode(text, "--output=out.en")[0] == 0
    assert Path("out.en").read_text() == "UN.\n<d>\nDEUX.\nTROIS.\n"
    assert [chat.source for chat in server.chats] == ["Deux.", "Trois."]


def test_text_goes_nowhere_else_and_no_other_secret_goes_along(decode, server, monkeypatch):
    with stand_in() as elsewhere:
        for name in ("OPENAI_BASE_URL", "HTTP_PROXY", "http_proxy", "ALL_PROXY"):
            monkeypatch.setenv(name, elsewhere.url.removesuffix("/v1"))
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
            monkeypatch.setenv(f"OPENAI_{name}", KEY)
        monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"X-Secret: {KEY}\nAuthorization: {KEY}")
        server.answer = lambda _: Response(307, headers=[("Location", elsewhere.url)])
        assert_refused(decode("Oui.\n"), "redirect")
    assert not elsewhere.chats and KEY not in str(server.chats[0].headers)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (Response(200, "<html>"), "no chat completion"),
        (Response(200, {"choices": []}), "no chat completion"),
        (Response(404, {"error": "no such model"}), "no such model"),
        (Response(500, "Out of memory", [("Retry-After", "0.01")]), "Out of memory"),
    ],
)
def test_a_bad_answer_is_named(decode, server, answer, cause):
    server.answer = lambda _: answer
    assert_refused(decode("Oui.\n"), server.url, cause)


def test_a_server_that_is_down_is_named(decode, server, monkeypatch):
    monkeypatch.setattr(backend, "_RETRIES", 0)
    server.shutdown()
    server.server_close()
    assert_refused(decode("Oui.\n"), "does not answer")


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--beam=4", "--beam"),
        ("--dtype=int8", "--dtype"),
        ("--model=runs/a", "--model"),
        ("--context=random", "none, source or target"),
        ("--endpoint=127.0.0.1:8080", "such as"),
        (f"--endpoint=http://me:{KEY}@127.0.0.1/v1", "no password"),
        ("--endpoint=", "needs an --endpoint"),
    ],
)
def test_flags_that_make_no_sense_are_refused(decode, server, flag, cause):
    assert_refused(result := decode("Oui.\n", flag), cause)
    assert not server.chats and KEY not in result[2]


def test_python_asks_it_in_any_pair(server):
    translator = Translator.endpoint(server.url, "m", "fr", "en", examples=[("Non.", "No.")])
    assert translator.translate("Il *dort* bien.", format="markdown") == "IL *DORT* BIEN."
    assert server.chats[0].history == ["Non.", "No."]
    translator.translate("Oui.", target_lang="de")
    assert "into German" in server.chats[-1].system and not server.chats[-1].history
    with pytest.raises(DemptError, match="cannot score"):
        translator.score("Oui.", "Yes.")


def test_the_server_and_its_review_page_work_over_it(server, tmp_path):
    port = free_port()
    command = ["serve", "--endpoint", server.url, *PAIR, "--port", port, "--store", tmp_path / "s"]
    client = httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False)
    with started(command) as (process,):
        until(lambda: is_up(client, process, [200]))
        working, server.answer = server.answer, lambda _: Response(400, {"error": "Too long"})
        failed = client.post("/api/translate", json={"text": "Oui."})
        assert failed.status_code == 502 and "Too long" in failed.text
        server.answer = lambda chat: working(chat) + "!" * chat.body.get("seed", 0)
        asked = {"text": "Sa maison.", "context": "Mon oncle.", "target_lang": "EN"}
        assert (
            client.post("/v2/translate", json=asked).json()["translations"][0]["text"]
            == "SA MAISON."
        )
        assert server.chats[-1].history == ["Mon oncle.", "MON ONCLE."]
        added = client.post("/api/documents", files={"file": ("a.txt", "Il dort. Elle sort.")})
        path = f"/api/documents/{added.json()['id']}"
        until(lambda: not client.get(path).json()["pending"])
        assert client.get(f"{path}/file").text == "IL DORT. ELLE SORT."
        assert client.post(f"{path}/sentences/1/candidates").json()[:2] == [
            "ELLE SORT.",
            "ELLE SORT.!",
        ]
        process.popen.send_signal(signal.SIGTERM)
        status, _, messages = process.result()
    assert status == 0 and "Traceback" not in messages, messages
