"""Placeholders, tags, addresses, code and emoji come back, whatever the model writes."""

import csv
import io
import json
import re
from xml.etree import ElementTree
from xml.sax.saxutils import escape, unescape

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from dempt_jax import Document, Translator
from dempt_jax.markup.sentences import sentence_ends
from dempt_jax.translation.assemble import assemble_segments
from dempt_jax.translation.checks import Checks
from dempt_jax.translation.prepare import prepare
from dempt_jax.translation.records import Record, in_order
from tests.support.commands import json_lines

ITEMS = [
    *("%s", "%1$d", "%(name)s", "{0}", "{user_name}", "${total}", "{{ type }}", "`ls -l`"),
    *("%count%", "%zu", "%%", "\\n", "v2.4.1"),
    *("https://a.example/x?y=1", "aide@b.example", f"https://c.example/{'long/' * 12}fin"),
    *("🎂", "👩‍👩‍👧", "🇫🇷", '<img src="a.png"/>'),
]
WORDS = ["Le", "chat", "dort", "sur", "la table", "ici.", "Elle", "lit,", "12"]
TAGS = [("<b>", "</b>"), ('<a href="u">', "</a>"), ("<xliff:g>", "</xliff:g>"), ("<p>", "</p>")]


@st.composite
def segments(draw):
    """A segment, and the items in it, of which no two are alike."""
    items = draw(st.lists(st.sampled_from(ITEMS), min_size=1, max_size=4, unique=True))
    parts = draw(st.permutations(items + draw(st.lists(st.sampled_from(WORDS), max_size=8))))
    parts = ["Marie", *parts, "sort."]
    for opening, closing in draw(st.lists(st.sampled_from(TAGS), max_size=2, unique=True)):
        start = draw(st.integers(0, len(parts) - 1))
        end = draw(st.integers(start + 1, len(parts)))
        parts[start:end] = [opening + " ".join(parts[start:end]) + closing]
        items += [opening, closing]
    return " ".join(parts), items


def through(function, *texts):
    """The records of segments whose sentences `function` translates."""

    checks = Checks("fr", "en")

    def record(source):
        text = function(source)
        return Record(source=source, translation=text, flags=tuple(checks.flags(source, text)))

    prepared = prepare(documents := [Document(texts)], "fr")
    placed = [
        (d, s, record(x)) for d, own in enumerate(prepared.sentences) for s, x in enumerate(own)
    ]
    return in_order(documents, assemble_segments(prepared, reversed(placed), checks))[0]


WRITERS = [
    str.upper,
    lambda _: "",
    lambda _: "Thanks.",
    lambda _: "猫在睡觉。",
    lambda text: f"{text} {text}",
    lambda text: " ".join(reversed(text.split())),
    lambda text: text[: len(text) // 2].strip(),
    lambda text: f"{text.replace('a', 'o')} </b> {{9}}",
]


@settings(max_examples=400)
@given(segments(), st.sampled_from(WRITERS))
def test_every_item_comes_back_once_and_tags_nest(segment, write):
    text, items = segment
    (record,) = through(write, text)
    assert {item: record.translation.count(item) for item in items} == dict.fromkeys(items, 1)
    if "<" in text:
        ElementTree.fromstring(f'<r xmlns:xliff="x">{record.translation}</r>')
    elif "<" in record.translation:
        assert "placeholder" in record.flags


def test_an_item_stays_where_the_model_wrote_it():
    translations = {"La photo de {0} plaît à %s.": "%s likes {0}'s photo.", "photo": "photo"}
    (record,) = through(translations.get, "La <b>photo</b> de {0} plaît à %s.")
    assert (record.translation, record.flags) == ("%s likes {0}'s <b>photo</b>.", ())


def test_unnumbered_placeholders_keep_their_order_and_a_swap_is_flagged():
    (record,) = through(lambda _: "%d %% is left in %s.", "La pile de %s est à %d %%.")
    assert record.translation % ("a", 1) and record.flags == ("placeholder",)


def test_each_branch_of_a_plural_is_translated_and_its_frame_is_not():
    (record,) = through(str.upper, "{n, plural, one {# chat dort} other {# chats dorment}}")
    assert record.translation == "{n, plural, one {# CHAT DORT} other {# CHATS DORMENT}}"


@pytest.mark.parametrize("text", ["7", "4471-9902", "* * *", "…", "🙂", "{0} %s", "www.a.example"])
def test_a_segment_without_words_is_copied(text):
    (record,) = through(lambda _: pytest.fail("The model was asked."), text)
    assert (record.translation, record.origin, record.flags) == (text, "copied", ())


def test_a_paragraph_is_translated_sentence_by_sentence():
    records = through(lambda text: f"[{text}]", "Merci ! 😍 Je passe demain. Il pleut.", "Oui.")
    expected = ["[Merci !] 😍 [Je passe demain.] [Il pleut.]", "[Oui.]"]
    assert [record.translation for record in records] == expected


@pytest.mark.parametrize(
    "first", ["Voir l'art. 12, p. 40. ", "Le Dr. Petit est ici depuis janv. 2020. "]
)
def test_an_abbreviation_ends_no_sentence(first):
    assert sentence_ends(f"{first}Tout y est.", "fr") == [len(first)]


def as_csv(text):
    csv.writer(buffer := io.StringIO()).writerows([["fr", "en"], [text, "x"]])
    return buffer.getvalue()


def last_cell(content):
    return list(csv.reader(io.StringIO(content)))[-1][-1]


def last_segment(content):
    return unescape(re.findall("<seg[^>]*>(.*?)</seg>", content)[-1], {"&quot;": '"'})


def in_xml(before, after):
    return lambda text: f'{before}<seg id="1">{escape(text)}</seg>{after}'


#: How each format holds a segment, and where its translation is found again.
FORMATS = {
    "lines": (str, str),
    "text": (str, str),
    "markdown": (str, str),
    "srt": ("1\n00:00:01,000 --> 00:00:02,000\n{}\n".format, str),
    "vtt": ("WEBVTT\n\n00:01.000 --> 00:02.000\n{}\n".format, str),
    "csv": (as_csv, last_cell),
    "jsonl": (lambda text: json.dumps({"fr": text}), lambda c: json.loads(c)["hypothesis"]),
    "sgml": (in_xml("<srcset><doc>", "</doc></srcset>"), last_segment),
    "wmt-xml": (in_xml("<dataset><doc><src>", "</src></doc></dataset>"), last_segment),
    "tmx": (in_xml('<tmx><body><tu><tuv xml:lang="fr">', "</tuv></tu></body></tmx>"), last_segment),
}


@pytest.mark.parametrize("format", FORMATS)
@settings(max_examples=4, phases=[Phase.generate])  # Shrinking would take minutes.
@given(segments())
def test_with_a_random_model_items_survive_and_changed_numbers_are_flagged(
    model, tmp_path_factory, format, segment
):
    (text, items), (wrap, unwrap) = segment, FORMATS[format]
    source, output, report = (tmp_path_factory.mktemp("job") / name for name in "abc")
    source.write_text(wrap(f"{text} Il a 40 ans."))
    options = {"format": format, "raw": False, "beam": 1, "length_ratio": 0.3, "batch_size": 4}
    Translator(model).translate_file(source, output, report=report, **options)
    translation = unwrap(output.read_text())
    assert {item: translation.count(item) for item in items} == dict.fromkeys(items, 1)
    for record in json_lines(report.read_text()):
        lost = "40" in record["source"] and "40" not in record["translation"]
        assert not lost or {"number", "empty"} & {*record["flags"]}
