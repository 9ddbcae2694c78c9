"""DeepL's glossaries through the official client, and the calls that Weblate makes."""

import deepl
import pytest
from deepl.api_data import MultilingualGlossaryDictionaryEntries as Entries


def client_of(server):
    return deepl.DeepLClient("key", server_url=server.url)


def forced_terms(server, **options):
    """Translates a sentence, and returns the terms that the second search was given."""
    submit, forced = server.engine.submit, []
    server.engine.submit = lambda *given: (forced.append(len(given[1])), submit(*given))[1]
    client_of(server).translate_text("Ma maison.", source_lang="FR", target_lang="EN-GB", **options)
    return max(forced)


def test_a_glossary_holds_where_it_is_named_and_outlasts_a_restart(start):
    client = client_of(start())
    assert [(p.source_lang, p.target_lang) for p in client.get_glossary_languages()] == [
        ("fr", "en")
    ]
    made = client.create_glossary("Homes", "FR", "EN", {"maison": "dwelling", "toit": "roof"})
    start.stop_all()
    client = client_of(server := start())
    (listed,) = client.list_glossaries()
    assert (listed.name, listed.entry_count, listed.ready) == ("Homes", 2, True)
    assert client.get_glossary_entries(made) == {"maison": "dwelling", "toit": "roof"}
    assert (forced_terms(server), forced_terms(server, glossary=made)) == (0, 1)
    client.delete_glossary(made)
    with pytest.raises(deepl.GlossaryNotFoundException):
        client.get_glossary(made.glossary_id)
    with pytest.raises(deepl.DeepLException, match="no such glossary"):
        forced_terms(server, glossary=made)


def test_a_glossary_of_several_pairs_is_changed(server):
    def entries(target):
        return client.get_multilingual_glossary_entries(made, "fr", target).dictionaries[0].entries

    client = client_of(server)
    text = 'maison,"Haus, klein"\n'
    made = client.create_multilingual_glossary_from_csv("Homes", "fr", "de", text)
    with pytest.raises(deepl.DeepLException, match="no terms from fr to en"):
        forced_terms(server, glossary=made.glossary_id)
    client.replace_multilingual_glossary_dictionary(made, Entries("fr", "en", {"toit": "roof"}))
    client.update_multilingual_glossary_dictionary(made, Entries("fr", "en", {"maison": "home"}))
    assert entries("de") == "maison\tHaus, klein"
    assert entries("en") == "toit\troof\nmaison\thome"
    assert forced_terms(server, glossary=made.glossary_id) == 1
    client.update_multilingual_glossary_name(made, "Houses")
    client.delete_multilingual_glossary_dictionary(made, source_lang="fr", target_lang="de")
    (listed,) = client.list_multilingual_glossaries()
    assert (listed.name, [own.target_lang for own in listed.dictionaries]) == ("Houses", ["EN"])


@pytest.mark.parametrize(
    ("entries", "cause"),
    [("", "no entries"), ("a", "Entry 1"), ("a\tb\na\tc", "second"), (f"a\t{'b' * 201}", "200")],
)
def test_a_bad_glossary_is_refused_and_not_stored(server, entries, cause):
    fields = {"name": "A", "source_lang": "fr", "target_lang": "en", "entries": entries}
    response = server.http.post("/v2/glossaries", data=fields)
    assert response.status_code == 400 and cause in response.json()["message"]
    assert server.http.get("/v3/glossaries").json() == {"glossaries": []}


def test_weblates_probe_passes_without_its_pair(server):
    def statuses(text):
        deepl_way = {"text": [text], "source_lang": "en", "target_lang": "de", "ignore_tags": ["x"]}
        libre_way = {"api_key": "", "q": [text], "source": "en", "target": "de"}
        routes = {"/v2/translate": deepl_way | {"tag_handling": "xml"}, "/translate": libre_way}
        return [server.http.post(route, json=body).status_code for route, body in routes.items()]

    assert (statuses("test"), statuses("A test")) == ([200, 200], [400, 400])


def test_languages_are_listed_for_each_resource(server):
    def listed(resource):
        found = server.http.get("/v3/languages", params={"resource": resource}).json()
        return {own["lang"]: (own["usable_as_source"], own["usable_as_target"]) for own in found}

    targets = dict.fromkeys(["en", "en-GB", "en-US"], (False, True))
    assert listed("translate_text") == listed("glossary") == {"fr": (True, False), **targets}
    assert listed("write") == {}


def test_a_language_is_detected(server):
    text = "Die Datei wurde leider nicht gefunden."
    (found,) = server.http.post("/detect", data={"q": text}).json()
    assert found["language"] == "de" and 50 < found["confidence"] <= 100


def test_a_glossarys_csv_may_have_other_languages(server):
    text = 'maison,"home, sweet",fr,en\ntoit,techo,fr,es\n'
    client = client_of(server)
    made = client.create_glossary_from_csv("Homes", "FR", "EN", text)
    assert client.get_glossary_entries(made) == {"maison": "home, sweet"}
