"""Reads HTML. The parser only locates tags and text, so all else is written back unchanged."""

import functools
import html
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from html.parser import HTMLParser
from typing import NamedTuple

from dempt_jax.errors import DemptError
from dempt_jax.formats.common.elements import without_controls
from dempt_jax.formats.common.pieces import FileHead, Piece, Reader, Side
from dempt_jax.formats.common.stream import LONGEST_LINE, Stream, too_long
from dempt_jax.formats.common.xml_source import with_attributes
from dempt_jax.markup.nodes import (
    Atom,
    Gap,
    Leaf,
    NewText,
    Node,
    Nodes,
    Span,
    frozen,
    has_words,
    leaves,
    raw,
    sentence_of,
    stop,
)
from dempt_jax.markup.parsing import paired
from dempt_jax.markup.units import Translation, Unit, prose_unit
from dempt_jax.text.languages import bare_language, is_right_to_left

#: The elements that may stand within a sentence. Any other ends it.
_INLINE = [
    "a",
    "abbr",
    "b",
    "bdi",
    "bdo",
    "big",
    "cite",
    "code",
    "data",
    "del",
    "dfn",
    "em",
    "font",
    "i",
    "img",
    "ins",
    "kbd",
    "mark",
    "math",
    "nobr",
    "q",
    "rb",
    "rp",
    "rt",
    "ruby",
    "s",
    "samp",
    "small",
    "span",
    "strike",
    "strong",
    "sub",
    "sup",
    "svg",
    "time",
    "tt",
    "u",
    "var",
    "wbr",
]
_VOID = [
    "area",
    "base",
    "br",
    "col",
    "embed",
    "hr",
    "img",
    "input",
    "link",
    "meta",
    "source",
    "track",
    "wbr",
]
_UNTRANSLATED = ["script", "style", "pre", "textarea", "code", "kbd", "samp", "var", "tt", "math"]
#: The elements of a picture that hold text. Its others do not end a sentence.
_SVG_TEXT = "text", "title", "desc", "foreignobject"
#: The class of an element whose text only names a glyph of an icon font.
_ICON = re.compile(r"(?:^|\s)(?:material-(?:icons|symbols)|google-(?:symbols|material-icons))")
#: The elements that the start of each of these ends, if one is open.
_IMPLIED = {"li": ["li"], "option": ["option"], "tr": ["tr", "td", "th"]}
_IMPLIED |= {name: ["rt", "rp"] for name in ("rb", "rt", "rp")}
_IMPLIED |= {name: ["thead", "tbody", "tr", "td", "th"] for name in ("tbody", "tfoot")}
_IMPLIED |= {name: ["dd", "dt"] for name in ("dd", "dt")} | {n: ["td", "th"] for n in ("td", "th")}
_ATTRIBUTES = "alt", "title", "placeholder", "label", "abbr", "aria-label", "aria-description"
_META = re.compile(r"(?:(?:og|twitter):)?(?:title|description)|keywords", re.IGNORECASE)
_TEXT = re.compile(r"(&#?\w{1,32};?)|([^\S\r\n\xa0]*[\r\n][^\S\xa0]*)")
_DEEPEST = 500


@dataclass(frozen=True)
class _Tag(Atom):
    """A start tag. `values` has the number of each translated attribute's unit in its piece."""

    values: Mapping[str, int] = field(kw_only=True)
    #: Whether it is an `<option>` whose text is what a form submits.
    submits_text: bool = field(kw_only=True)


class _Token(NamedTuple):
    """A `start` or `end` tag, `text`, or `other` markup such as a comment."""

    kind: str
    line: int
    offset: int
    name: str = ""
    attributes: dict[str, str] = {}  # noqa: RUF012  It is never changed.


class _Open(NamedTuple):
    """An open element, and whether its text is translated."""

    name: str
    translated: bool
    #: Whether the model does not see it either.
    hidden: bool = False


def recognise(head: FileHead) -> bool:
    return head.root == "html" or head.text.lstrip()[:14].lower() == "<!doctype html"


def read(stream: Stream, side: Side) -> Reader:
    return Reader(lambda: _Page(stream, side).pieces(), "HTML")


def escape_text(new: NewText) -> str:
    """Escapes a translation, and also the brace that a site's templates would read."""
    return html.escape(without_controls(new.text), quote=False).replace("{", "&#123;")


def _escape_value(new: NewText) -> str:
    return html.escape(without_controls(new.text)).replace("{", "&#123;")


def _write(source: Nodes, translations: Sequence[Translation]) -> str:
    """Writes a run of inline content, which is the first unit, with its translated attributes."""

    def written(leaf: Leaf) -> str:
        if not isinstance(leaf, _Tag):
            return raw([leaf], escape_text)
        values = {key: raw(translations[n].nodes, _escape_value) for key, n in leaf.values.items()}
        if leaf.submits_text and translations[0].is_new:
            values["value"] = html.escape(sentence_of(source))
        return with_attributes(leaf.raw, values, escaped=True)

    return "".join(map(written, leaves(translations[0].nodes)))


class _Tokenizer(HTMLParser):
    """Lists where each token of a text starts."""

    def __init__(self, text: str) -> None:
        super().__init__()
        self._lines = [0, *(match.end() for match in re.finditer("\n", text))]
        self.tokens: list[_Token] = []
        self.feed(text)
        self.close()

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._add("start", tag, {name: value or "" for name, value in reversed(attrs)})

    handle_startendtag = handle_starttag

    def handle_endtag(self, tag: str) -> None:
        self._add("end", tag, {})

    def handle_data(self, data: str) -> None:
        if not self.tokens or self.tokens[-1].kind != "text":
            self._add("text", "", {})

    def handle_comment(self, data: str) -> None:
        self._add("other", "", {})

    handle_decl = handle_pi = unknown_decl = handle_comment  # type: ignore[assignment]

    def _add(self, kind: str, name: str, attributes: dict[str, str]) -> None:
        line, column = self.getpos()
        self.tokens.append(_Token(kind, line, self._lines[line - 1] + column, name, attributes))


class _Page:
    """Gathers a page's tokens into runs of inline content, and makes a piece of each."""

    def __init__(self, stream: Stream, side: Side) -> None:
        self._stream, self._side = stream, side
        self._open = [_Open("", True)]
        self._nodes: list[Node] = []
        #: The units of the run's attributes.
        self._values: list[Unit] = []
        #: The depth of the open inline element that is not translated, and its first node.
        self._verbatim: tuple[int, int] | None = None

    def pieces(self) -> Iterator[Piece]:
        text, line = self._stream.whole("HTML"), 1
        if "<?php" in text or "<?=" in text:
            raise DemptError(
                f"{self._stream.name} is PHP, which is not read. Translate what it prints."
            )
        tokens = [_Token("other", 1, 0), *_Tokenizer(text).tokens, _Token("end", 0, len(text))]
        for token, following in itertools.pairwise(tokens):
            written = text[token.offset : following.offset]
            line = line if self._nodes else token.line
            if token.kind == "text":
                self._add_text(written, token.line)
            elif (token.kind, token.name) == (
                "start",
                "option",
            ) and "value" not in token.attributes:
                yield self._piece(line)  # Its tag goes with its text.
                self._nodes.append(stop(self._tag(token, written)))
            elif token.kind == "other" or self._is_inline(token.name):
                self._nodes.append(self._tag(token, written))
                self._close_verbatim()
            else:
                self._nodes.append(stop(self._tag(token, written)))
                yield self._piece(line)
        yield self._piece(line)

    def _is_inline(self, name: str) -> bool:
        in_picture = name not in _SVG_TEXT and any(e.name == "svg" for e in self._open)
        return name in _INLINE or in_picture

    def _add_text(self, written: str, line: int) -> None:
        if not self._open[-1].translated:
            is_seen = self._verbatim and not self._open[-1].hidden
            seen = re.sub(r"\s+", " ", html.unescape(written)) if is_seen else ""
            self._nodes.append(Atom(written, seen))
        elif len(written) > LONGEST_LINE:
            raise too_long(self._stream.name, line, "text")
        else:
            self._nodes += _text_nodes(written)

    def _close_verbatim(self) -> None:
        """Makes one atom of an inline element that is not translated, once it has closed."""
        if self._verbatim and len(self._open) <= self._verbatim[0]:
            nodes = self._nodes[self._verbatim[1] :]
            self._nodes[self._verbatim[1] :] = [frozen(nodes, sentence_of(nodes)[:100])]
            self._verbatim = None

    def _piece(self, line: int) -> Piece:
        nodes = paired(self._nodes)
        others = [node for node in nodes if not _is_link(node)]
        if not has_words(others):
            # Links with no words between them are a menu, and no sentence.
            nodes = [part for node in nodes for part in (node, Gap("", "stop"))]
        units = [prose_unit(nodes, line, self._side.lang), *self._values]
        piece = Piece(line, units, functools.partial(_write, nodes))
        self._nodes, self._values, self._verbatim = [], [], None
        return piece

    def _tag(self, token: _Token, written: str) -> Atom:
        """Follows which elements are open, and returns the tag as it will be written."""
        if token.kind == "end" and token.name in (names := [e.name for e in self._open]):
            del self._open[len(names) - 1 - names[::-1].index(token.name) :]
        if token.kind != "start":
            return Atom(written)
        implied = _IMPLIED.get(token.name, []) + ["p"] * (
            token.name not in ("br", "input") and not self._is_inline(token.name)
        )
        while self._open[-1].name in implied:
            self._open.pop()
        outer, translated = self._open[-1].translated, self._is_translated(token)
        if token.name not in _VOID and not written.endswith("/>") and len(self._open) < _DEEPEST:
            hidden = self._open[-1].hidden or _is_hidden(token)
            inside = translated and token.name not in _UNTRANSLATED and not hidden
            if outer and not inside and token.name in _INLINE and not self._verbatim:
                self._verbatim = len(self._open), len(self._nodes)
            self._open.append(_Open(token.name, inside, hidden))
        changes = self._language_attributes(token) | self._encoding_attributes(token)
        values = {}
        for name in _text_attributes(token) if translated else ():
            value = _text_nodes(html.escape(token.attributes[name]))
            if has_words(value):
                self._values.append(prose_unit(value, token.line, self._side.lang))
                values[name] = len(self._values)
        submits_text = token.name == "option" and "value" not in token.attributes
        return _Tag(with_attributes(written, changes), values=values, submits_text=submits_text)

    def _is_translated(self, token: _Token) -> bool:
        """Whether an element is translated. A quotation in a third language is not."""
        attributes, source = token.attributes, self._side.lang
        if "translate" in attributes:
            return attributes["translate"].lower() != "no"
        lang = attributes.get("lang") if token.name not in ("html", "body") else None
        foreign = lang and source and bare_language(lang) != bare_language(source)
        marked = "notranslate" in attributes.get("class", "").split()
        return self._open[-1].translated and not foreign and not marked

    def _language_attributes(self, token: _Token) -> dict[str, str]:
        """Returns the `lang` and `dir` that the element has in the target language."""
        target, attributes = self._side.target_lang, token.attributes
        if not target or target == self._side.lang or not self._is_translated(token):
            return {}
        changes: dict[str, str] = {
            name: target for name in ("lang", "xml:lang") if name in attributes
        }
        changes |= {"lang": target} if token.name == "html" else {}
        direction = "rtl" if is_right_to_left(target) else "ltr"
        had = "rtl" if is_right_to_left(self._side.lang or "en") else "ltr"
        if direction != had and (token.name == "html" or attributes.get("dir", "").lower() == had):
            changes["dir"] = direction
        return changes

    def _encoding_attributes(self, token: _Token) -> dict[str, str]:
        if token.name != "meta" or token.attributes.get("charset", "").lower() == "utf-8":
            return {}
        if token.attributes.get("http-equiv", "").lower() == "content-type":
            return {"content": "text/html; charset=utf-8"}
        return {"charset": "utf-8"} if "charset" in token.attributes else {}


def _is_hidden(token: _Token) -> bool:
    """Whether an element's text is no part of its sentence: an icon's name, or ruby's reading."""
    is_icon = _ICON.search(token.attributes.get("class", "")) or token.name == "mat-icon"
    return bool(is_icon) or token.name in ("rt", "rp")


def _is_link(node: Node) -> bool:
    return isinstance(node, Span) and bool(re.match(r"(?i)<a\s", raw([node.opening])))


def _text_attributes(token: _Token) -> list[str]:
    """Lists the element's attributes that people read."""
    attributes, names = token.attributes, list(_ATTRIBUTES)
    if token.name == "meta" and _META.fullmatch(
        attributes.get("name") or attributes.get("property", "")
    ):
        names.append("content")
    if token.name == "input" and attributes.get("type", "").lower() in (
        "button",
        "submit",
        "reset",
    ):
        names.append("value")
    return [name for name in names if name in attributes]


def _text_nodes(written: str) -> list[Node]:
    """Parses text into strings, character references and wrapped lines."""
    nodes: list[Node] = []
    done = 0
    for match in _TEXT.finditer(written):
        node = Atom(match[0], html.unescape(match[0]), optional=True) if match[1] else Gap(match[0])
        nodes += [written[done : match.start()], node]
        done = match.end()
    return [*nodes, written[done:]]
