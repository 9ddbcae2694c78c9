"""DeepL's and LibreTranslate's routes, through their own clients, and the server's own route."""

import gzip
import io
import json
import time
import urllib.error
from unittest.mock import ANY
from xml.etree import ElementTree

import deepl
import docx
import pytest
from libretranslate_aio import ForbiddenError, LibreTranslate
from libretranslatepy import LibreTranslateAPI

from dempt_jax import Record
from dempt_jax.server.settings import Access
from dempt_jax.text.glossary import Glossary
from tests.support.server import until

UNCLE, HOUSE = "Mon oncle dort.", "Sa maison brille."
HIS, HER = "His house BRILLE.", "Her house BRILLE."


@pytest.fixture
def client(server, monkeypatch):
    monkeypatch.setattr(deepl.http_client, "max_network_retries", 0)
    return deepl.Translator("any", server_url=server.url)


def by_deepl(client, text, **options):
    return client.translate_text(text, target_lang="EN-GB", **options).text


def test_deepls_context_is_read_and_not_returned(client, server):
    assert by_deepl(client, HOUSE, context=f"Il pleut. {UNCLE}") == HIS
    assert by_deepl(client, HOUSE, context="Ma tante dort.") == HER
    assert set(server.engine.ended) == {HOUSE}
    assert by_deepl(client, f"{UNCLE} {HOUSE}") == f"My uncle DORT. {HIS}"


def test_deepls_texts_do_not_see_each_other(client):
    found = client.translate_text([UNCLE, HOUSE], source_lang="fr", target_lang="en-US")
    assert [(r.text, r.detected_source_lang) for r in found[1:]] == [(HER, "FR")]
    assert [r.billed_characters for r in found] == [len(UNCLE), len(HOUSE)]
    usage = client.get_usage()
    assert usage.character.count == len(UNCLE + HOUSE) and not usage.any_limit_reached


def test_a_model_with_target_context_has_the_context_translated(start):
    server = start(context={"target": True})
    assert server.translate(HOUSE, context=UNCLE).json()["translation"] == HIS
    assert "My uncle DORT." in server.engine.contexts[HOUSE]


def test_context_is_refused_by_a_model_without_any(start):
    response = start(context={"tokens": 0}).translate(HOUSE, context=UNCLE)
    assert response.status_code == 400 and "reads no earlier" in response.json()["error"]


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("  un\r\n\r\n\tdeux \n<d>\n", {}, "  UN\r\n\r\n\tDEUX \n<d>\n"),
        ("Voir %(name)s et https://a.example/b.", {}, "VOIR %(name)s ET https://a.example/b."),
        (HOUSE, {"split_sentences": "0", "formality": "prefer_more"}, HER),
        ("Mon oncle\ndort.", {"split_sentences": "nonewlines"}, "My uncle\nDORT."),
        (
            '<p title="un">Ma <b>tante</b> &amp; <code>x</code>.</p>',
            {"tag_handling": "html"},
            '<p title="UN">My <b>aunt</b> &amp; <code>x</code>.</p>',
        ),
        (
            '<?xml version="1.0"?><a title="un">\n <B>Ma <g id="1">tante</g> &lt; toi.</B>\n'
            " <c><!-- note -->deux<x/></c></a>",
            {"tag_handling": "xml"},
            '<?xml version="1.0"?><a title="un">\n <B>My <g id="1">aunt</g> &lt; TOI.</B>\n'
            " <c><!-- note -->DEUX<x/></c></a>",
        ),
        (
            "Voir <k>maison</k> ici.",
            {"tag_handling": "xml", "ignore_tags": "k"},
            "VOIR <k>maison</k> ICI.",
        ),
    ],
)
def test_layout_and_markup_stay(client, text, options, expected):
    assert by_deepl(client, text, **options) == expected


def test_xml_tags_end_sentences_as_they_are_told(client, server):
    def sentences(text, **options):
        server.engine.ended.clear()
        ElementTree.fromstring(f"<r>{by_deepl(client, text, tag_handling='xml', **options)}</r>")
        return set(server.engine.ended)

    assert sentences("<a>un </a><a>deux</a>") == {"un", "deux"}
    assert "un deux" in sentences("<a>un </a><a>deux</a>", non_splitting_tags="a")
    assert "un deux" in sentences("<a>un </a><a>deux</a>", outline_detection=False)
    assert sentences("un <a>deux</a>", splitting_tags=["a"]) == {"un", "deux"}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"formality": "more"}, "formality"),
        ({"custom_instructions": ["Rhyme."]}, "takes no instructions"),
        ({"model_type": "latency_optimized"}, "model_type"),
        ({"split_sentences": "0"}, "several sentences"),
        ({"ignore_tags": "a"}, "need tag_handling=xml"),
        ({"tag_handling": "xml"}, "not well-formed"),
        ({"source_lang": "DE"}, "This server translates fr to en"),
    ],
)
def test_deepl_is_refused_what_cannot_be_honoured(client, options, words):
    with pytest.raises(deepl.DeepLException, match=f"Bad request, message: .*{words}"):
        by_deepl(client, "Un & deux. Trois.", **options)


def test_deepl_translates_a_word_file(client, tmp_path, monkeypatch):
    monkeypatch.setattr(time, "sleep", lambda _, sleep=time.sleep: sleep(0.01))
    document, paths = docx.Document(), (tmp_path / "é.docx", tmp_path / "out.docx")
    document.add_paragraph(f"{UNCLE} ").add_run(HOUSE).bold = True
    document.save(paths[0])
    status = client.translate_document_from_filepath(*paths, target_lang="EN-US")
    (paragraph,) = docx.Document(paths[1]).paragraphs
    assert paragraph.text == f"My uncle DORT. {HIS}"
    assert [run.text.strip() for run in paragraph.runs if run.bold] == [HIS]
    assert status.billed_characters == len(UNCLE + HOUSE)
    with pytest.raises(deepl.DeepLException, match="output_format"):
        client.translate_document_from_filepath(paths[0], tmp_path / "a.pdf", target_lang="EN-US")


def test_a_deepl_document_needs_its_key_and_its_end(client, server):
    server.engine.gate.clear()
    handle = client.translate_document_upload(HOUSE, filename="a.txt", target_lang="EN-US")
    assert not client.translate_document_get_status(handle).done
    with pytest.raises(deepl.DocumentNotReadyException):
        client.translate_document_download(handle, io.BytesIO())
    with pytest.raises(deepl.DeepLException, match="Not found"):
        client.translate_document_get_status(deepl.DocumentHandle(handle.document_id, "other"))
    server.engine.gate.set()
    until(lambda: client.translate_document_get_status(handle).done)
    assert client.translate_document_download(handle).text == HER
    with pytest.raises(deepl.DeepLException, match="is a PDF"):
        client.translate_document_upload(b"%PDF-1.4", filename="a.pdf", target_lang="EN-US")


def test_a_text_in_another_language_is_not_taken_for_the_models(server):
    def post(text):
        return server.http.post("/v2/translate", json={"text": [text], "target_lang": "EN"})

    refusal = post("Die Datei wurde leider nicht gefunden.")
    assert refusal.status_code == 400 and "is in German" in refusal.json()["message"]
    english = "The file could not be found on this computer."
    assert post(english).json()["translations"] == [
        {"detected_source_language": "EN", "text": english}
    ]


def test_several_pairs(start):
    server = start([("fr", "en"), ("de", "en"), ("fr", "pt-BR")])
    client = deepl.Translator("any", server_url=server.url)
    assert [own.code for own in client.get_source_languages()] == ["FR", "DE"]
    assert [own.code for own in client.get_target_languages()] == ["EN-GB", "EN-US", "PT-BR"]
    assert client.translate_text("un", target_lang="PT-BR").detected_source_lang == "FR"
    assert client.translate_text("ein", source_lang="DE", target_lang="EN-US").text == "EIN"
    assert server.engine.ended == []
    found = client.translate_text("Die Datei fehlt noch.", target_lang="EN-US")
    assert found.detected_source_lang == "DE" and server.engine.ended == []
    with pytest.raises(deepl.DeepLException, match="not supported"):
        client.translate_text("un", target_lang="PT-PT")
    french, english, *_ = LibreTranslateAPI(server.url).languages()
    assert french == {"code": "fr", "name": "French", "targets": ["en", "pt-BR"]}
    assert english["targets"] == []


def test_deepl_takes_forms_with_repeated_texts(server):
    form = {
        "text": ["un", "deux"],
        "target_lang": "EN",
        "preserve_formatting": "1",
        "auth_key": "k",
    }
    found = server.http.post("/v2/translate", data=form).json()["translations"]
    assert [own["text"] for own in found] == ["UN", "DEUX"]


def test_libretranslates_client_with_a_key(start):
    server = start(access=Access("secret"))
    found = LibreTranslateAPI(server.url, "secret").translate(f"{UNCLE}\n{HOUSE}", "fr", "en")
    assert found == f"My uncle DORT.\n{HIS}"
    with pytest.raises(urllib.error.HTTPError, match="403"):
        LibreTranslateAPI(server.url, "wrong").translate(HOUSE, "fr", "en")
    with pytest.raises(deepl.AuthorizationException):
        deepl.Translator("wrong", server_url=server.url).get_usage()
    assert by_deepl(deepl.Translator("secret", server_url=server.url), HOUSE) == HER


def test_libretranslates_lists_alternatives_and_auto(server):
    body = {"q": [HOUSE, "<i>un</i>"], "source": "auto", "target": "en", "alternatives": 1}
    assert server.http.post("/translate", json=body | {"format": "html", "api_key": ""}).json() == {
        "translatedText": [HER, "<i>UN</i>"],
        "alternatives": [[f"Well, {HER}"], ["<i>Well, UN</i>"]],
        "detectedLanguage": [{"confidence": ANY, "language": "fr"}] * 2,
    }


@pytest.mark.parametrize("packed", [False, True])
def test_a_libretranslate_client_translates_a_file(start, tmp_path, packed):
    server, path = start(access=Access("secret")), tmp_path / ("a.md.gz" if packed else "a.md")
    content = f"# {UNCLE}\n\nSa [maison](a.md) brille.\n".encode()
    path.write_bytes(gzip.compress(content) if packed else content)
    with LibreTranslate(server.url, api_key="secret") as client:  # libretranslatepy sends no files.
        assert client.health()
        address = client.translate_file(path, "fr", "en").translated_file_url
    with LibreTranslate(server.url) as client, pytest.raises(ForbiddenError, match="key"):
        client.translate_file(path, "fr", "en")
    assert server.http.get(address).text == "# My uncle DORT.\n\nHis [house](a.md) BRILLE.\n"
    assert server.http.get(address[:-1]).status_code == 404


def test_a_request_or_the_server_names_a_files_encoding(start):
    def translated(server, encoded_in, **fields):
        files, languages = (
            {"file": ("a.txt", "Été.".encode(encoded_in))},
            {"source": "fr", "target": "en"},
        )
        found = server.http.post("/translate_file", files=files, data=languages | fields).json()
        return found.get("error") or server.http.get(found["translatedFileUrl"]).content.decode()

    server = start()
    assert "the option encoding cp1252" in translated(server, "cp1252")
    assert translated(server, "cp1252", encoding="cp1252") == "ÉTÉ."
    start.stop_all()
    server = start(encoding="cp1252")
    assert translated(server, "cp1252") == translated(server, "utf-8", encoding="utf-8") == "ÉTÉ."


@pytest.mark.parametrize(("wanted", "status"), [("HTM", 200), ("html", 200), ("docx", 400)])
def test_deepls_output_format_must_be_the_files_own(server, wanted, status):
    fields, files = (
        {"target_lang": "EN", "output_format": wanted},
        {"file": ("a.html", "<p>Oui.</p>")},
    )
    assert server.http.post("/v2/document", files=files, data=fields).status_code == status


def test_errors_have_each_protocols_shape(server):
    fields = {"/translate": "error", "/v2/translate": "message", "/api/translate": "error"}
    cases = [
        (b"{}", "application/json", 400, "is missing"),
        (b"[1]", "application/json", 400, "not a JSON object"),
        (b"{", "application/json", 400, "cannot be read"),
        (b"[" * 5000, "application/json", 400, "cannot be read"),
        (rb'{"text": "\ud800"}', "application/json", 400, "cannot be read"),
        (b"text=caf%E9", "application/x-www-form-urlencoded", 400, "utf-8"),
        (b"--a\r\n", "multipart/form-data", 400, "boundary"),
        (b"un", "text/plain", 415, "Content-Type"),
    ]
    for path, field in fields.items():
        for content, kind, status, words in cases:
            response = server.http.post(path, content=content, headers={"Content-Type": kind})
            assert response.status_code == status and words in response.json()[field]
        assert list(server.http.delete(path).json()) == [field]


def test_the_own_route_gives_the_reports_records(start):
    server = start(glossary=Glossary.of({"chat": "cat"}))
    found = server.translate(f"{HOUSE}\n\nIl a 3 ans.\nLe chat.\n42").json()
    keys = json.loads(Record(source="", translation="").as_json()).keys()
    assert all(record.keys() == keys for record in found["records"])
    assert [(r["line"], r["origin"], r["flags"]) for r in found["records"]] == [
        (1, "model", []),
        (3, "model", ["number"]),
        (4, "model", ["term"]),
        (5, "copied", []),
    ]
    (record,) = server.translate(f"*{HOUSE}*", format="markdown", nbest=2).json()["records"]
    assert [own["translation"] for own in record["candidates"]] == [HER, f"Well, {HER}"]


def test_the_openapi_description_has_every_protocol(server):
    paths = server.http.get("/openapi.json").json()["paths"]
    for path, name in (("/translate", "q"), ("/v2/translate", "context"), ("/v2/document", "file")):
        schema, *_ = paths[path]["post"]["requestBody"]["content"].values()
        assert name in schema["schema"]["properties"]
    page = server.http.get("/docs").text
    assert "swagger" in page and "https://" not in page
