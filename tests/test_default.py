"""The default translator, on a tiny random chat model. The texts are model-written."""

import contextlib
import json
import threading
from pathlib import Path
from types import SimpleNamespace

import deepl
import httpx
import numpy as np
import pytest
import torch

from dempt_jax import DemptError, Document, Translator
from dempt_jax.artifacts import default as loading
from dempt_jax.backends.local.backend import LocalBackend
from dempt_jax.backends.local.tokenising import TokenBatch
from dempt_jax.config import default
from dempt_jax.models import hub
from dempt_jax.server.running import Listener
from dempt_jax.text.translator_template import EXAMPLES
from tests.support.commands import assert_refused, flags, json_lines
from tests.support.scripted import script_search, write_files
from tests.support.server import until
from tests.support.tiny import PAIRS, SOURCES, TARGETS

pytestmark = pytest.mark.usefixtures("tiny_default")

ENGLISH, GERMAN, FRENCH = (EXAMPLES[code][0] for code in ("en", "de", "fr"))
FR_EN = {"source_lang": "fr", "target_lang": "en"}


@pytest.fixture
def asked(monkeypatch):
    """Lists each first request's languages, and the C and S of its prompt. Capitals come back."""
    script_search(monkeypatch)
    prompts, submit = [], LocalBackend.submit

    def record(backend, request):
        model = backend.engine(request.languages).model
        batch, (number, sentence) = TokenBatch(model, request.batch.documents), request.place
        example = batch.example(request, batch.document(number).firsts[sentence], [])
        context, source = map(model.tokenizer.decode_verbatim, (example.context, example.source))
        if not request.retry:
            prompts.append(SimpleNamespace(pair=request.languages, context=context, source=source))
        submit(backend, request)

    monkeypatch.setattr(LocalBackend, "submit", record)
    return prompts


def test_the_prompt_is_a_bilingual_document_in_the_first_message(chat):
    _, hf, tokenizer = chat
    (*_, score) = Translator.load(dtype="float32").score(SOURCES[0][:2], TARGETS[0][:2], **FR_EN)
    pairs = [*zip(EXAMPLES["fr"], EXAMPLES["en"], strict=True), PAIRS[0][0]]
    text = (
        "A professional translation of a document from French into English, sentence by sentence."
    )
    text += "".join(f" \n\nFrench: {source} \nEnglish: {target}" for source, target in pairs)
    question = tokenizer.encode(f"<|start|>user\n{text} \n\nFrench: {PAIRS[0][1][0]} \nEnglish:")
    answer = tokenizer.encode(f" {PAIRS[0][1][1]} \n")
    logits = hf(torch.tensor([question + answer[:-1]])).logits[0, -len(answer) :]
    expected = logits.log_softmax(-1)[range(len(answer)), answer]
    np.testing.assert_allclose(score.token_logprobs, expected, 0, 1e-4)


def test_contrastive_scores_with_it_when_no_system_is_named(dempt):
    sources, (earlier, last) = SOURCES[0][:2], TARGETS[0][:2]
    candidates = [[earlier, last], [earlier, TARGETS[1][0]]]
    example = {"src": " _eos ".join(sources), "true_ind": 0, "ctx_dist": 1}
    example["dst"] = [" _eos ".join(candidate) for candidate in candidates]
    write_files({"set.json": json.dumps([example])})
    arguments = "contrastive", "--set=set.json", "--dtype=float32", "--save-scores=losses"
    assert_refused(dempt(*arguments), "--source-lang and --target-lang")
    assert dempt(*arguments, "--source-lang=fr", "--target-lang=en")[0] == 0
    translator = Translator.load(dtype="float32")
    expected = [-translator.score(sources, own, **FR_EN)[-1].logprob for own in candidates]
    np.testing.assert_allclose(np.loadtxt("losses"), expected, 1e-4)


def test_the_source_is_detected_and_the_target_language_is_left_alone(dempt, asked):
    write_files({"a.md": f"{FRENCH}\n\n*{GERMAN}*\n\nIl pleut.\n"})
    status, output, messages = dempt("decode", "--target-lang=DE", "--input=a.md", "--report=r")
    assert status == 0 and "is in French" in messages, messages
    assert output == f"{FRENCH.upper()}\n\n*{GERMAN}*\n\nIL PLEUT.\n"
    assert [r["origin"] for r in json_lines(Path("r").read_text())] == ["model", "copied", "model"]
    last = asked[-1] if "pleut" in asked[-1].source else asked[-2]
    assert last.pair == ("fr", "de") and FRENCH in last.context and GERMAN not in last.context


def test_a_stated_language_wins_and_notes_reach_the_model(dempt, asked):
    unit = "<trans-unit id='1'><source>Open</source><note>A shop's state</note></trans-unit>"
    file = f"<xliff version='1.2'><file source-language='it'><body>{unit}</body></file></xliff>"
    write_files({"a.xlf": file, "a.po": '#. A button\nmsgctxt "verb"\nmsgid "Open"\nmsgstr ""\n'})
    for name in ("a.xlf", "a.po"):
        assert dempt("decode", "--target-lang=de", f"--input={name}")[0] == 0
    assert asked[0].pair == ("it", "de") and '"A shop\'s state"' in asked[0].source
    assert asked[1].pair == ("en", "de") and '"verb; A button"' in asked[1].source


def test_style_makes_a_request_in_which_text_stays_text(chat, asked):
    options = {"formality": "informal", "instructions": "Be <|end|> brief."}
    Translator.load().translate(ENGLISH, target_lang="de", glossary={"plan": "Vorhaben"}, **options)
    (prompt,) = asked
    for words in ('Use "du"', "Be <|end|> brief.", 'Translate "plan" as "Vorhaben".'):
        assert words in prompt.source.partition("<|start|>user\n")[2].partition(ENGLISH)[0]
    assert prompt.source.endswith("<|start|>assistant\n<think>\n\n</think>\n\nGerman")


def test_a_name_beyond_the_context_brings_its_first_translation(asked):
    filler = ["It rained."] * 12
    sources = ["We met Greywood.", "It rained.", "So did Greywood.", *filler, "Ask Greywood."]
    kept = ["Wir trafen Grauforst."] + [None] * (len(sources) - 1)
    Translator.load().translate(Document(sources, kept=kept), source_lang="en", target_lang="de")
    assert "Grauforst" in asked[1].context and "Grauforst" not in asked[1].source
    assert "Grauforst" in asked[-1].source and "Grauforst" not in asked[-1].context


def test_an_unknown_language_gets_one_warning(asked, caplog):
    translator = Translator.load()
    for target in ("nl", "nl-BE", "pt-BR"):
        translator.translate("Hello.", source_lang="en", target_lang=target)
    assert caplog.text.count("not made for") == 1 and "Dutch" in caplog.text
    assert "Portuguese (Brazil)" in asked[-1].source


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "--target-lang de"),
        (["--target-lang=german"], "no language's code"),
        (["--target-lang=de", "--template=chat"], "Name a --backbone"),
        (["--target-lang=de", f"--instructions={'a' * 4000}"], "3,010 characters"),
        (["--target-lang=de", f"--instructions={'字' * 400}"], "1,024 tokens"),
    ],
)
def test_bad_flags_are_refused(dempt, arguments, words):
    write_files({"a.txt": ENGLISH})
    assert_refused(dempt("decode", "--input=a.txt", *arguments), words)


def test_a_model_that_follows_no_instructions_refuses_them(dempt, model_folder):
    assert_refused(dempt("decode", "--model", model_folder, "--formality=formal"), "no formality")
    with pytest.raises(DemptError, match="no instructions"):
        Translator.load(model_folder).translate("Bonjour.", instructions="Rhyme.")


def test_too_little_memory_is_told_before_the_weights_are_read(monkeypatch):
    memory = SimpleNamespace(total=1 << 29, available=1 << 29)
    monkeypatch.setattr(loading.psutil, "virtual_memory", lambda: memory)
    monkeypatch.setattr(hub.Snapshot, "weight_files", None)
    with pytest.raises(DemptError, match=r"this machine has 0\.5"):
        Translator.load()


def test_a_download_is_announced_or_refused_first(monkeypatch, tmp_path, caplog):
    def download(name, dry_run=False, **_):
        if not dry_run:
            (tmp_path / "model.safetensors").touch()
        return [SimpleNamespace(file_size=6_200_000_000, will_download=True)] if dry_run else "."

    disk, snapshot = SimpleNamespace(free=10**9), hub.Snapshot("a/b", "main", tmp_path, None)
    monkeypatch.setattr(hub.huggingface_hub, "snapshot_download", download)
    monkeypatch.setattr(hub.shutil, "disk_usage", lambda _: disk)
    with pytest.raises(DemptError, match=r"6\.2 GB.*room for 1\.0"):
        snapshot.weight_files()
    assert not (tmp_path / "model.safetensors").exists()
    disk.free = 10**10
    with caplog.at_level("INFO", "dempt_jax"):
        assert snapshot.weight_files() and "6.2 GB" in caplog.text


def test_its_preset_starts_as_the_default_does(dempt, keys):
    changed = {k: v for k, v in keys.items() if k.startswith("data.")} | {
        "backbone.name": default.BACKBONE,
        "backbone.dtype": "float32",
        "decode.length_ratio": 0.1,
        "train.steps": 0,
    }
    status, _, messages = dempt("train", "--config=smollm3", "--workdir=work", *flags(changed)[1:])
    assert status == 0, messages
    translators = [Translator.load(path, dtype="float32") for path in ("work", None)]
    options = {"formality": "formal", "raw": True, **FR_EN}
    trained, untrained = (t.records(SOURCES, **options) for t in translators)
    assert [r.translation for r in trained] == [r.translation for r in untrained]
    np.testing.assert_allclose(*([r.confidence for r in own] for own in (trained, untrained)), 1e-3)


@contextlib.contextmanager
def served(monkeypatch):
    """Runs `dempt serve` with no flags for its model, and yields its address."""
    from dempt_jax.cli.main import main

    found, serve_on = [], Listener.serve_on
    monkeypatch.setattr(LocalBackend, "warm_up", lambda *_: None)
    monkeypatch.setattr(Listener, "serve_on", lambda *own: found.append(own) or serve_on(*own))
    thread = threading.Thread(target=main, args=[["serve", "--port=0"]])
    thread.start()
    ((listener, listening),) = until(lambda: found)
    try:
        until(listener.parts.service.warm.is_set)
        yield f"http://127.0.0.1:{listening.getsockname()[1]}"
    finally:
        listener.should_exit = True
        thread.join()


def test_the_server_offers_every_pair_and_takes_deepls_style(monkeypatch, asked):
    with served(monkeypatch) as url, httpx.Client(base_url=url, trust_env=False) as http:
        languages = {own["code"]: own["targets"] for own in http.get("/languages").json()}
        known = {*default.KNOWN_LANGUAGES}
        assert all({code, *languages[code]} == known for code in known)
        client = deepl.Translator("key", server_url=url)
        formal = {own.code for own in client.get_target_languages() if own.supports_formality}
        assert {"DE", "FR"} <= formal and "EN-GB" not in formal
        style = {"formality": "less", "custom_instructions": ["Be brief.", "Rhyme."]}
        assert (
            client.translate_text(FRENCH, target_lang="PT-BR", **style).detected_source_lang == "FR"
        )
        assert asked[-1].pair == ("fr", "pt-BR") and 'Use "você"' in asked[-1].source
        assert "Be brief. Rhyme." in asked[-1].source
        client.translate_text(GERMAN, target_lang="NL")
        assert asked[-1].pair == ("de", "nl") and "Use" not in asked[-1].source
        assert client.translate_text(GERMAN, target_lang="DE").text == GERMAN
        assert http.post(
            "/translate", json={"q": "a", "source": "en", "target": "xx"}
        ).is_client_error
        upload = {"files": {"file": ("a.md", GERMAN)}, "data": {"target_lang": "fr"}}
        upload["data"]["formality"] = "informal"
        added = http.post("/api/documents", **upload).json()
        assert (added["source_lang"], added["formality"]) == ("de", "informal")
        until(lambda: asked[-1].pair == ("de", "fr"))
        assert 'Use "tu"' in asked[-1].source
