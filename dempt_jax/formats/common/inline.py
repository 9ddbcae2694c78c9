"""Text with inline markup: its nodes, what the model sees of it, and where its sentences end."""

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import regex
import sentencex

from dempt_jax.errors import DemptError
from dempt_jax.formats.common.stream import LONGEST_LINE
from dempt_jax.text.documents import clean
from dempt_jax.text.languages import LETTER, bare_language
from dempt_jax.text.protected import Item, find_items


@dataclass(frozen=True)
class Atom:
    """Markup that is not translated, such as code or a tag, and is written back as `raw`.

    The model sees `text` in its place, so that the translation shows where it goes.
    """

    raw: str
    text: str = ""
    #: Whether it only escapes `text`, as `&amp;` does, and may go if the translation lacks that.
    optional: bool = False


@dataclass(frozen=True)
class Gap:
    """A break that the model sees as a space: a wrapped line, a new cue, or a sentence's end."""

    raw: str
    kind: Literal["wrap", "cue", "stop"] = "wrap"


@dataclass(frozen=True)
class Span:
    """Markup around text, such as a link."""

    opening: str
    children: Sequence["Node"]
    closing: str


Node = str | Atom | Gap | Span
Nodes = Sequence[Node]
#: Stands between two spans that touch, so that the model does not get their words as one.
JOINT = Atom("", " ", optional=True)

#: An initial, or a title such as "Dr." or "Mrs.", which has no vowel.
_BEFORE_A_NAME = regex.compile(r"(?<![\w.])(?:\p{Lu}|[A-Z][b-df-hj-np-tv-xz]{1,2}|MM|Prof)\.\s*$")
_TWO_WORDS = regex.compile(rf"(?:(?={LETTER})\D){{4}}")
_CLOSERS = regex.compile(r"[\p{Pe}\p{Pf}]*")
_TAG = re.compile(r"<(/?)([A-Za-z0-9][\w:-]*|(?=>))[\s.>]")
#: HTML's tags that end a sentence.
BLOCK_TAG = re.compile(
    r"</?(?:br|hr|p|div|h[1-6]|[uod]l|li|d[td]|t(?:able|head|body|foot|[rdh])|caption|blockquote"
    r"|section|article|aside|header|footer|nav|details|summary|figure|figcaption|center)[\s/>]",
    re.IGNORECASE,
)
#: An opening tag whose contents are not translated.
_VERBATIM = re.compile(r"""<(?:code|kbd|samp|var|tt)[\s>]|.*\stranslate=["']?no\b""", re.I | re.S)
_DEEPEST = 10
MOST_SPANS = 2000


class OverLimit(DemptError):
    """The text at a `line` is over a limit. Whoever knows its file adds that to the message."""

    def __init__(self, line: int, excess: str) -> None:
        super().__init__(f"The text has over {excess}, which is the limit. Break it up.")
        self.line = line


def check_length(nodes: Nodes, line: int) -> None:
    """Refuses a paragraph or a unit that is too long, however markup divides it."""
    if len(visible(nodes)) > LONGEST_LINE:
        raise OverLimit(line, f"{LONGEST_LINE:,} characters")


def check_spans(sentence: Nodes, line: int) -> None:
    """Refuses a sentence with too many spans, as each is placed among all of its words."""
    if sum(isinstance(node, Span) for node in sentence) > MOST_SPANS:
        raise OverLimit(line, f"{MOST_SPANS:,} links or other spans in one sentence")


def parse_items(text: str, node_of: Callable[[Item], Node]) -> list[Node]:
    """Splits a text into strings, and the node that `node_of` gives for each protected item."""
    nodes: list[Node] = []
    done = 0
    for item in find_items(text):
        nodes += [text[done : item.start], node_of(item)]
        done = item.end
    return [node for node in (*nodes, text[done:]) if node]


def with_items(nodes: Nodes) -> Iterator[Node]:
    """Makes an atom of each protected item in the nodes' text, so that no markup cuts it."""

    def atom(item: Item) -> Atom:
        return Atom(item.text, item.text)

    for before, node in itertools.pairwise(["", *filter(None, nodes)]):
        if _touch(before, node):
            yield JOINT
        if isinstance(node, Span):
            yield Span(node.opening, list(with_items(node.children)), node.closing)
        else:
            yield from parse_items(node, atom) if isinstance(node, str) else [node]


def _touch(first: Node, second: Node) -> bool:
    """Whether both are spans, and their words would run together."""
    if not isinstance(first, Span) or not isinstance(second, Span):
        return False
    return bool(_TWO_WORDS.fullmatch(visible([first])[-2:] + visible([second])[:2]))


def visible(nodes: Nodes) -> str:
    """Returns the text that the model sees."""
    return _flatten(nodes, lambda node: node.text if isinstance(node, Atom) else " ", markup=False)


def raw(nodes: Nodes) -> str:
    """Returns the text as the file has it, with all its markup."""
    return _flatten(nodes, lambda node: node.raw, markup=True)


def required_atoms(nodes: Nodes) -> Iterator[Atom]:
    """Yields the atoms, at any depth, that a translation must have."""
    for node in nodes:
        if isinstance(node, Span):
            yield from required_atoms(node.children)
        elif isinstance(node, Atom) and not node.optional:
            yield node


def verbatim_in(nodes: Nodes) -> tuple[str, ...]:
    """Returns the code and the like that the model sees, and that is no protected item."""
    texts = (sentence_of([atom]) for atom in required_atoms(nodes) if atom.text.strip())
    return tuple(text for text in texts if not find_items(text))


def has_words(nodes: Nodes) -> bool:
    """Whether there are letters outside atoms, so that there is something to translate."""

    def spell(node: Atom | Gap) -> str:
        return node.text if isinstance(node, Atom) and node.optional else ""

    return any(map(str.isalpha, _flatten(nodes, spell, markup=False)))


def sentence_of(nodes: Nodes) -> str:
    """Returns the text that the model sees, normalised as a sentence."""
    return re.sub(" +", " ", clean(visible(nodes)))


def _flatten(nodes: Nodes, spell: Callable[[Atom | Gap], str], markup: bool) -> str:
    def text_of(node: Node) -> str:
        if isinstance(node, Span):
            inner = _flatten(node.children, spell, markup)
            return node.opening + inner + node.closing if markup else inner
        return node if isinstance(node, str) else spell(node)

    return "".join(map(text_of, nodes))


def paired(nodes: Nodes) -> list[Node]:
    """Turns each pair of atoms that open and close a tag, with no stop between, into a span.

    A pair such as `<code>`, whose contents are not translated, becomes one atom.
    """
    done: list[Node] = []
    unclosed: list[tuple[str, int, str]] = []
    for node in nodes:
        tag = _TAG.match(node.raw) if isinstance(node, Atom) else None
        names = [name for name, _, _ in unclosed]
        if tag and tag[1] and tag[2].lower() in names:
            while (opener := unclosed.pop())[0] != tag[2].lower():
                pass  # Skip tags that are never closed, such as <img>.
            _, start, opening = opener
            span = Span(opening, done[start + 1 :], tag.string)
            done[start:] = [
                Atom(raw([span]), sentence_of([span])) if _VERBATIM.match(opening) else span
            ]
            continue
        if isinstance(node, Gap) and node.kind == "stop":
            unclosed.clear()
        if tag and not tag[1] and not tag.string.endswith("/>") and len(unclosed) < _DEEPEST:
            unclosed.append((tag[2].lower(), len(done), tag.string))
        done.append(node)
    return done


def prefix(pattern: re.Pattern[str] | regex.Pattern[str], text: str) -> str:
    """Returns the start of `text` that matches `pattern`, which may be empty."""
    return match[0] if (match := pattern.match(text)) else ""


def parse_lines(
    lines: Sequence[str],
    marker: re.Pattern[str] | regex.Pattern[str],
    parse: Callable[[str], Nodes],
) -> tuple[str, list[Node], str]:
    """Parses the lines of a paragraph or cue into the raw text before, nodes, and raw text after.

    `marker` matches a line's indentation and its bullet or dash, if any. Such a sign starts a new
    sentence. `parse` turns the rest of a line into nodes.
    """
    nodes: list[Node] = []
    opening = between = ""
    for number, line in enumerate(lines):
        start = prefix(marker, line)
        text = line[len(start) :].rstrip()
        if number:
            nodes.append(Gap(between + start, "stop" if start.strip() else "wrap"))
        else:
            opening = start
        nodes += parse(text)
        between = line[len(start) + len(text) :]
    return opening, nodes, between


def sentence_ends(text: str, lang: str | None) -> list[int]:
    """Returns the offsets at which the second and later sentences start."""
    ends, offset, text = list[int](), 0, re.sub(r"\s", " ", text)
    for part in sentencex.segment(bare_language(lang or "en"), text):
        if not text.startswith(part, offset):
            break  # The library has left something out, so the later offsets are unknown.
        offset += len(part)
        # The library knows few abbreviations outside English: it cuts "M. Dupont" and "art. 12".
        goes_on = part.rstrip().endswith(".") and regex.match(r"[\p{Ll}\d]", text, pos=offset)
        # It also leaves the quotation mark of `。”` to the next sentence.
        end = offset + (
            len(prefix(_CLOSERS, text[offset : offset + 4])) if part.rstrip() == part else 0
        )
        if end < len(text) and not goes_on and not _BEFORE_A_NAME.search(part[-8:]):
            ends += [end] if end not in ends[-1:] else []
    return ends


def split(nodes: Nodes, lang: str | None) -> Iterator[str | list[Node] | None]:
    """Yields each sentence as a list of nodes, and the raw text around them as strings.

    `None` stands where a sentence follows another without a space, as in Chinese.
    """
    for stop, run in itertools.groupby(nodes, lambda n: isinstance(n, Gap) and n.kind == "stop"):
        if stop:
            yield raw(list(run))
            continue
        spaced = True
        for segment in _segments(list(run), lang):
            before, core, after = stripped(segment, lambda node: visible([node]).strip())
            core = [node for node in core if node != ""]
            yield from [] if spaced or visible(segment)[:1].isspace() else [None]
            spaced = visible(segment)[-1:].strip().isascii()
            yield before
            if not has_words(core):
                yield raw(core)
            elif len(core) == 1 and isinstance(span := core[0], Span):
                yield from (span.opening, *split(span.children, lang), span.closing)
            else:
                yield core
            yield after


def _segments(nodes: Nodes, lang: str | None) -> Iterator[list[Node]]:
    """Cuts nodes at sentence ends, but never inside a span or an atom."""
    ends = sentence_ends(visible(nodes), lang)[::-1]
    segment: list[Node] = []
    offset = 0
    for node in nodes:
        start, offset, taken = offset, offset + len(visible([node])), 0
        while ends and ends[-1] < offset:
            cut = ends.pop() - start
            if isinstance(node, str) or not cut:
                yield [*segment, node[taken:cut]] if isinstance(node, str) else segment
                segment, taken = [], cut
        segment.append(node[taken:] if isinstance(node, str) else node)
    yield segment


def stripped(nodes: Nodes, text_of: Callable[[Node], str]) -> tuple[str, list[Node], str]:
    """Splits nodes into leading space and hidden markup, the visible core, and what trails it.

    A node is hidden if `text_of` gives nothing for it.
    """
    shown = [i for i, node in enumerate(nodes) if text_of(node)]
    if not shown:
        return raw(nodes), [], ""
    core = list(nodes[shown[0] : shown[-1] + 1])
    before, after = raw(nodes[: shown[0]]), raw(nodes[shown[-1] + 1 :])
    if isinstance(first := core[0], str):
        core[0], before = first.lstrip(), before + first[: -len(first.lstrip())]
    if isinstance(last := core[-1], str):
        core[-1], after = last.rstrip(), last[len(last.rstrip()) :] + after
    return before, core, after
