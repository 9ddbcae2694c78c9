"""Every construct of Markdown has its visible text translated, and renders as it did.

The samples are model-written.
"""

import re
from html.parser import HTMLParser

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from tests.support.files import parse, rewritten

RENDERER = MarkdownIt("commonmark", {"maxNesting": 200}).enable(["table", "strikethrough"])
COMMONMARK = {
    "headings": "# un #\n\ndeux\ntrois\n===\n\nquatre\n---\n\n***\n",
    "code": "    un\n\n~~~ py\ndeux\n~~~\n\ntrois `` a`b `` quatre\n",
    "quotations": "> un\ndeux\n> > trois\n>\n> - quatre\n",
    "lists": "1. un\n\n   deux\n2) trois\n\n*\tquatre\n\tcinq\n",
    "a deep list": "".join(f"{'  ' * n}- mot\n" for n in range(30)),
    "emphasis": "*un* __deux__ ***trois*** ~~quatre~~ et **cinq *six* sept** huit\n",
    "inside words": "une molécule H<sub>2</sub>O, le 1<sup>er</sup> jour, in*croy*able, `a`s ici\n",
    "spans that touch": "voir [accueil](a)[contact](b) ou **gras**_fin_ ici\n",
    "links": 'un [lien](a "t") et ![une *image*](<b c>) ou <https://a.b/c> ou [![d](e)](f) là\n',
    "references": "le [a  b], [la suite][] et [ceci][x].\n\n[a b]: a\n[la suite]: b\n[x]: c",
    "breaks": "un  \ndeux\\\ntrois\nquatre<br>cinq\n",
    "escapes": "un \\*deux\\* &amp; caf&eacute; &#35; \\[trois\\] 1\\. a_b\n",
    "tags": 'un <span class="a">deux</span> <!-- c --> **<kbd>ctrl</kbd>** et <code>a</code> là\n',
    "html": "<details>\n<summary>un</summary>\ndeux *trois* &lt; <b>quatre</b>\n</details>\n",
    "html in a list": '- <p align="center">un\n  deux</p>\n\n<!-- note --> trois\n',
    "hidden html": "<script>\nun\n\ndeux\n</script>\n<pre>\ntrois\n</pre>\n<div>quatre</div>\n",
    "tables": "| un | deux \\| trois |\n|:-|-|\n| `a\\|b` quatre | |\n",
}


class Rendered(HTMLParser):
    """The tags of some Markdown, and the text between them. `change` applies to visible text."""

    def __init__(self, markdown, change=str):
        super().__init__()
        self.parts, self.verbatim, self.change = [], 0, change
        self.feed(RENDERER.render(markdown))

    def handle_starttag(self, tag, attrs):
        self.parts.append((tag, [(k, self.change(v) if k == "alt" else v) for k, v in attrs]))
        self.verbatim += tag in ("code", "kbd", "pre", "script")

    def handle_endtag(self, tag):
        self.parts.append(f"/{tag}")
        self.verbatim -= tag in ("code", "kbd", "pre", "script")

    def handle_data(self, data):
        self.parts.append((data if self.verbatim or "://" in data else self.change(data)).split())


@pytest.mark.parametrize("name", COMMONMARK)
def test_commonmark(name, caplog):
    text = COMMONMARK[name]
    written = rewritten(text, "markdown", str.upper)
    assert Rendered(written).parts == Rendered(text, str.upper).parts
    assert rewritten(text, "markdown") == text and not caplog.messages


@pytest.mark.parametrize(
    ("format", "expected"),
    [
        ("markdown", "---\n# réglages\ntitle: MA PAGE\nslug: ma-page\n---\n\nUN TEXTE.\n"),
        (
            "markdown",
            "---\nlast update: hier\n---\n## UN TITRE { #id }\n\nVOIR [ICI](a){ .b } ET LÀ.\n",
        ),
        (
            "markdown",
            '--8<-- "a.md"\n\n::: a.b\n    options: c\n\n*[a]: b\n\nUN MOT\n:   SON SENS.\n',
        ),
        (
            "markdown",
            "<figure markdown>\n![UNE IMAGE](a.png)\n</figure>\n\n/// note | UN TITRE\n///\n",
        ),
        ("markdown", "VOIR [LE GUIDE]({{ a }}/b.html) ET [LA CLASSE][a.b] ICI."),
        ("markdown", "{% if a %}OUI{% else %}NON{% endif %}\n\n{% raw %}\na\n\nb\n{% endraw %}\n"),
        ("markdown", "<summary>VOIR</summary>\n```\nun\ndeux\n```\n"),
        ("markdown", "import a from 'b';\n\n<div>\n[UN LIEN](a.md)\n</div>\n"),
        ("mdx", 'export const a = {\n\n  b: c\n};\n\n<card\n  d="e"\n>\nUN MOT\n</card>\n'),
        ("mdx", "- IMPORT DES DONNÉES\n\n{/* a */} UN MOT <>ICI</>.\n"),
        ("markdown", "---\nUN TITRE\n---\n"),
        (
            "markdown",
            "SOIT \\(a + b\\) LA SOMME.\n$$\nx = a\n- b\n$$\n\n\\[\ny = c\n\\]\nLA FIN.\n",
        ),
        ("markdown", "$$\n\nUN TEXTE.\n\n> $$ x = a $$\n"),
        ("markdown", "VOIR [[ma page]] ET [[a|mon texte]] ICI."),
        (
            "markdown",
            '!!! note "NOTE"\n\n    UN.\n\n=== "ONGLET"\n\n    AUTRE.\n\n        code\n',
        ),
        ("markdown", "??? tip\n    UN TEXTE.\n\n:::tip[UN TITRE]\nUN TEXTE\n:::\n"),
        ("markdown", "UN MOT[^a] ICI.\n\n[^a]: NOTE.\n\n    LA SUITE.\n"),
        ("markdown", 'VOICI <span translate="no">le nom</span> ICI.'),
        (
            "mdx",
            "import a from 'b';\nexport const c = 1;\n\nSOIT {prix} EUROS.\n\n{/* à voir */}\n",
        ),
        ("mdx", "<div style={{ a: 1 }}>\n    UN **TEXTE** {f(a, b)} ICI\n</div>\n"),
    ],
)
def test_extensions(format, expected):
    assert rewritten(expected.lower(), format, str.upper) == expected


def test_what_stays_untranslated_is_reported(caplog):
    assert rewritten("un\n\n" + "> " * 120 + "deux\n", "markdown", str.upper).endswith("deux\n")
    assert len(caplog.messages) == 1 and "line 3: this text is left as it is" in caplog.text


def test_the_model_gets_the_words_of_spans_that_touch_apart():
    assert list(parse("Voir [accueil](a)[contact](b).", "markdown")[0]) == ["Voir accueil contact."]


def test_a_mark_inside_a_word_stays_inside_its_translation():
    english = {"Le 1er jour.": "On the 1st day.", "er": "er"}
    assert (
        rewritten("Le 1<sup>er</sup> jour.", "markdown", english.get)
        == "On the 1<sup>st</sup> day."
    )


def test_emphasis_that_asterisks_cannot_write():
    japanese = {"Attention : le four est chaud.": "注意：オーブンは熱い。", "Attention :": "注意："}
    written = rewritten("**Attention :** le four est chaud.", "markdown", japanese.get)
    assert RENDERER.renderInline(written) == "<strong>注意：</strong>オーブンは熱い。"


@given(st.lists(st.sampled_from(["!", "page", " ", "(a)", "{{ a }}", "$c$", ":", "。", "猫", "*"])))
def test_a_translation_is_text(bits):
    text = "".join(["a ", *bits]).strip()
    written = rewritten(
        "Lisez [la page](b) **vite**.", "markdown", lambda s: text if "." in s else "page"
    )
    tags = re.findall(r"<(\w+)", RENDERER.renderInline(written))
    assert sorted(tags) == ["a", "strong"] and not re.search(r"\{\{|\$c\$", written)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("你好。[再见。](a)你好。", "Hello. [Bye.](a) Hello."),
        ("他说：“你好。”再见。", "He said hello. Bye."),
        ("Hi. [See you.](a) Hi.", "你好。[再见。](a)你好。"),
        ("He says “hi.” See you.", "他说：“你好。”再见。"),
    ],
)
def test_spacing_follows_the_target(source, expected):
    english = {"你好。": "Hello.", "再见。": "Bye.", "他说：“你好。”": "He said hello."}
    chinese = {"Hi.": "你好。", "See you.": "再见。", "He says “hi.”": "他说：“你好。”"}
    assert rewritten(source, "markdown", (english | chinese).__getitem__) == expected
