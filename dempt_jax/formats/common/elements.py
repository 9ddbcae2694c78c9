"""Streams XML one element at a time. Entities are never expanded, and nothing is fetched."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from xml.parsers import expat
from xml.sax import saxutils

from dempt_jax.errors import DemptError
from dempt_jax.formats.common.stream import LONGEST_LINE, Stream, too_long
from dempt_jax.text.documents import clean

DECLARATION = '<?xml version="1.0" encoding="UTF-8"?>\n'
#: The name that WMT's and IWSLT's submissions give for the system that translated them.
SYSTEM_NAME = "dempt"
DEEPEST = 100
#: The most characters in an element that is only copied, such as a file that a tool embeds.
LONGEST_EMBEDDED = 200_000_000
_ILLEGAL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


@dataclass(eq=False, repr=False)
class Element:
    """An XML element. Its name and the names of its attributes are in lower case."""

    name: str
    attributes: dict[str, str]
    line: int
    parent: "Element | None" = None
    children: list["Element | str"] = field(default_factory=list)
    #: Its tags as the file spells them. Only `xml_source.walk` fills these in.
    opening: str = ""
    closing: str = ""

    @property
    def local(self) -> str:
        """The name without its prefix."""
        return self.name.rpartition(":")[2]

    def each(self, local: str) -> Iterator["Element"]:
        """Yields the children with this name, whatever its prefix."""
        return (c for c in self.children if isinstance(c, Element) and c.local == local)

    def child(self, local: str) -> "Element | None":
        return next(self.each(local), None)

    def ancestors(self) -> list["Element"]:
        """Lists the elements around it, the outermost first."""
        return [*self.parent.ancestors(), self.parent] if self.parent else []

    def inherited(self, attribute: str) -> str | None:
        """Returns an attribute of the element, or else of the nearest ancestor that has it."""
        return self.attributes.get(attribute) or (
            self.parent.inherited(attribute) if self.parent else None
        )

    def all(self, name: str) -> Iterator["Element"]:
        """Yields the outermost descendants with this name."""
        for child in self.children:
            if isinstance(child, Element):
                yield from [child] if child.name == name else child.all(name)

    def text(self, without: Collection[str] = ()) -> str:
        """Returns all the text inside, except that of the elements named in `without`."""
        kept = (c for c in self.children if isinstance(c, str) or c.name not in without)
        return "".join(child if isinstance(child, str) else child.text(without) for child in kept)

    def sentence(self, without: Collection[str] = ()) -> str:
        """Returns the text on one line, without the indentation of the lines that it spans."""
        return clean(" ".join(line.strip() for line in self.text(without).split("\n")))


def without_controls(text: str) -> str:
    """Replaces the characters that XML forbids with spaces."""
    return _ILLEGAL.sub(" ", text)


def escape(text: str) -> str:
    """Escapes text for XML, in an element or an attribute."""
    return saxutils.escape(without_controls(text), {'"': "&quot;"})


def tag(name: str, attributes: dict[str, str]) -> str:
    """Returns an opening tag."""
    return f"<{name}" + "".join(f' {k}="{escape(v)}"' for k, v in attributes.items()) + ">"


def segments_by_id(parent: Element) -> dict[tuple[str, int], str]:
    """Returns the text of each `<seg>`, keyed by its id and the count of that id so far."""
    segments, seen = {}, Counter[str]()
    for number, seg in enumerate(parent.all("seg"), start=1):
        name = seg.attributes.get("id", str(number))
        seen[name] += 1
        segments[name, seen[name]] = seg.sentence()
    return segments


def segments_xml(ids: Iterable[tuple[str, int]], texts: Iterable[str]) -> str:
    """Formats texts as `<seg>` lines, given their keys from `segments_by_id`."""
    pairs = zip(ids, texts, strict=True)
    return "".join(f"{tag('seg', {'id': name})}{escape(text)}</seg>\n" for (name, _), text in pairs)


def parse(stream: Stream, *names: str) -> Iterator[Element]:
    """Yields the outermost elements with these names, whole. Their ancestors have no children."""
    return (part for part in Parser(stream, names).run() if isinstance(part, Element))


class Parser:
    """Drives expat block by block, and keeps only the wanted elements in memory."""

    def __init__(self, stream: Stream, names: Collection[str]) -> None:
        self._stream, self._names = stream, names
        self._open: list[Element] = []
        self._ready: list[Element | str] = []
        #: The depth of the open wanted element (0 if none), and the characters since the last tag.
        self._wanted_depth, self._since_tag = 0, 0
        #: The characters of text since the last tag.
        self._text_length = 0
        self._expat = parser = expat.ParserCreate("utf-8")
        parser.buffer_text = True
        parser.StartElementHandler, parser.EndElementHandler = self._start, self._end
        parser.CharacterDataHandler = self._text
        parser.EntityDeclHandler = parser.SkippedEntityHandler = self._entity

    def run(self) -> Iterator[Element | str]:
        try:
            for number, block in enumerate(self._stream.blocks()):
                self._since_tag += len(block)
                self._feed(block if number else block.lstrip("\ufeff \t\r\n"))
                if self._since_tag > LONGEST_LINE:
                    raise too_long(self._stream.name, self._expat.CurrentLineNumber, "element")
                yield from self._ready
                self._ready = []
            self._feed("", last=True)
            yield from self._ready
        except expat.ExpatError as error:
            raise DemptError(
                f"{self._stream.name}, line {error.lineno}: this is not well-formed XML "
                f"({expat.ErrorString(error.code)}). Mend it; or, if it has <doc> and <seg> with "
                "a bare & or <, give --format sgml."
            ) from None

    def _feed(self, text: str, last: bool = False) -> None:
        self._expat.Parse(text, last)

    def _is_wanted(self, element: Element) -> bool:
        return element.name in self._names

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        if len(self._open) >= DEEPEST:
            raise self._refusal(f"elements are nested over {DEEPEST} deep, which is the limit.")
        parent = self._open[-1] if self._open else None
        lowered = {key.lower(): value for key, value in attributes.items()}
        element = Element(name.lower(), lowered, self._expat.CurrentLineNumber, parent)
        self._open.append(element)
        self._since_tag = self._text_length = 0
        if parent and self._wanted_depth:
            parent.children.append(element)
        elif self._is_wanted(element):
            self._wanted_depth = len(self._open)

    def _end(self, name: str) -> None:
        if self._wanted_depth == len(self._open):
            self._ready.append(self._open[-1])
            self._wanted_depth = 0
        self._open.pop()
        self._since_tag = self._text_length = 0

    def _text(self, text: str) -> None:
        self._text_length += len(text)
        if not self._wanted_depth:
            self._since_tag = 0
            if self._text_length > LONGEST_EMBEDDED:
                raise self._refusal(
                    f"an element has over {LONGEST_EMBEDDED:,} characters, the limit."
                )
        elif self._text_length > LONGEST_LINE:
            raise too_long(self._stream.name, self._open[-1].line, "element")
        else:
            self._keep_text(text)

    def _keep_text(self, text: str) -> None:
        self._open[-1].children.append(text)

    def _entity(self, name: str, *_: object) -> None:
        raise self._refusal(
            f"it has the entity {name}, and entities are never expanded. Write out its text."
        )

    def _refusal(self, reason: str) -> DemptError:
        return DemptError(f"{self._stream.name}, line {self._expat.CurrentLineNumber}: {reason}")
