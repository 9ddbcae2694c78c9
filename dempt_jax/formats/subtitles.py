"""Reads SRT and WebVTT. A sentence over several cues is translated whole and spread over them."""

import html
import itertools
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import regex

from dempt_jax.errors import DemptError
from dempt_jax.formats.common.pieces import FileHead, Piece, Reader, Side
from dempt_jax.formats.common.stream import LONGEST_LINE, Stream, too_long
from dempt_jax.markup.nodes import Atom, Gap, NewText, Node, Span, raw, visible
from dempt_jax.markup.parsing import paired, parse_lines
from dempt_jax.markup.sentences import sentence_ends
from dempt_jax.markup.units import Translation, prose_unit

#: Players also accept a short or a missing arrow, and a colon before the milliseconds.
TIMING = re.compile(
    r"\ufeff?\s*(?:-?\d[\d:.,]*\s*-->|\d+(?::\d+){1,3}(?:[.,]\d+)?\s*[-–—]{1,3} ?>"
    r"|\d+:\d+:\d+[.,]\d+\W+(?=\d+:\d+:\d+[.,]\d))\s*-?\d"
)
_TIME = re.compile(r"(?:(\d+):)?(\d+):(\d+)(?:[.,:]\d+)?")

_MARKUP = regex.compile(
    r"(?P<ruby><ruby>.{0,500}?</ruby>)|(?P<voice><v[ .][^<>]{0,200}>|</v>)"
    r"|</?[A-Za-z0-9][^<>]{0,200}>|\{\\[^{}]{0,200}\}"
    r"|(?P<direction>\p{Bidi_Control}|&lrm;|&rlm;)|(?P<entity>&#?\w{1,32};)"
)
#: In ruby, a reading and all tags. What is left is the base text.
_READING = re.compile(r"<rt>.*?(?:</rt>|(?=</ruby>))|<[^<>]*>")
_DIRECTION = r"(?:\p{Bidi_Control}|&lrm;|&rlm;)"
_SPEAKER = regex.compile(rf"(?:\s|{_DIRECTION})*+(?:(?:-(?!\d)|[–—♪]|>>|&gt;&gt;)\s*)?")
_RIGHT_TO_LEFT = regex.compile(r"[\p{Bidi_Class=R}\p{Bidi_Class=AL}]")
_ENDED = regex.compile(r"[\p{Sentence_Terminal}…♪)\]]\W{0,3}$")
#: WebVTT's blocks that are not shown.
_COMMENT = re.compile(r"(?:NOTE|STYLE|REGION)(?:\s|$)")
#: The most cues that a sentence is spread over, and that a run of joined sentences is.
_MOST_CUES, _LONGEST_RUN = 4, 100
_LONGEST_PAUSE = 5  # Seconds, within a sentence.


_Escape = Callable[[NewText], str]


class _Cue(NamedTuple):
    """One subtitle: the number of its first line of text, what precedes it, and its lines."""

    line: int
    #: Everything since the previous cue's text: blank lines, comments, the number and the times.
    before: str
    lines: list[str]
    #: The seconds since the previous cue ended.
    pause: int = 0


def recognise_srt(head: FileHead) -> bool:
    return len(head.lines) > 1 and head.lines[0].isdigit() and bool(TIMING.match(head.lines[1]))


def recognise_vtt(head: FileHead) -> bool:
    return head.lines[0].split()[0] == "WEBVTT"


def read_srt(stream: Stream, side: Side) -> Reader:
    return Reader(lambda: _pieces(stream, side, _escape_srt), "SRT subtitles")


def read_vtt(stream: Stream, side: Side) -> Reader:
    return Reader(lambda: _pieces(stream, side, _escape_vtt), "WebVTT subtitles")


def _escape_srt(new: NewText) -> str:
    return _without_arrows(new.text).replace("<", "‹").replace("{\\", "{ \\")


def _escape_vtt(new: NewText) -> str:
    return _without_arrows(new.text).replace("&", "&amp;").replace("<", "&lt;")


def _without_arrows(text: str) -> str:
    """Replaces the arrow that would make a translation look like a line of cue times."""
    return re.sub(r"-->|(?<=\d)\s*[-–—]+ ?>\s*(?=\d)", "→", text)


def _pieces(stream: Stream, side: Side, escape: _Escape) -> Iterator[Piece]:
    head, nodes, last = "", list[Node](), list[Node]()
    first = in_sentence = in_run = 0
    for cue in _cues(stream):
        opening, text, closing = parse_lines(cue.lines, _SPEAKER, _nodes)
        text, has_dash = paired(text), regex.sub(_DIRECTION, "", opening).strip()
        has_room = in_sentence < _MOST_CUES and in_run < _LONGEST_RUN
        if has_room and not has_dash and cue.pause <= _LONGEST_PAUSE and _continues(last, text):
            end = nodes.pop()
            assert isinstance(end, Gap)
            nodes.append(Gap(end.raw + cue.before + opening, "cue"))
        else:
            yield _piece(head, nodes, first, side, escape)
            head, nodes, first = cue.before, [Gap(opening, "stop")], cue.line
            in_sentence = in_run = 0
        nodes += [*text, Gap(closing, "stop")]
        in_sentence = 1 if sentence_ends(visible(text), side.lang) else in_sentence + 1
        in_run, last = in_run + 1, text
    yield _piece(head, nodes, first, side, escape)


def _piece(head: str, nodes: Sequence[Node], line: int, side: Side, escape: _Escape) -> Piece:
    """Returns the piece of some joined cues. `head` is what precedes their text."""

    def write(translations: Sequence[Translation]) -> str:
        written = raw(translations[0].nodes, escape)
        if not translations[0].is_new:
            return head + written
        return head + re.sub(r"[^\r\n]+", lambda line: _with_direction(line[0]), written)

    return Piece(line or 1, [prose_unit(nodes, line or 1, side.lang)], write)


def _with_direction(line: str) -> str:
    """Replaces the source's direction marks in a line by the one that its own script needs.

    Many players lay a line out from left to right, unless it starts with a right-to-left mark.
    """
    line = regex.sub(_DIRECTION, "", line)
    letters = sum(map(str.isalpha, re.sub("<[^<>]*>", "", line)))
    mostly = 2 * len(_RIGHT_TO_LEFT.findall(line)) > letters
    return f"\u200f{line}" if mostly and not _COMMENT.match(line) else line


def _continues(earlier: Sequence[Node], later: Sequence[Node]) -> bool:
    """Whether a sentence continues from one cue into the next.

    Cues with tags are never joined, as a tag must close within its cue.
    """
    marked = (n for n in (*earlier, *later) if isinstance(n, Span | Atom))
    if any(isinstance(n, Span) or not n.optional for n in marked):
        return False
    end, start = visible(earlier).strip(), visible(later).strip()
    continues = "COMMA" in unicodedata.name(end[-1:] or " ", "") or start[:1].islower()
    # A name or a German noun has a capital too. Lyrics and signs have no full stop after them.
    continues |= end[-1:].islower() and len(end.split()) > 2 and start.endswith(".")
    return bool(end and start) and continues and not _ENDED.search(end[-4:])


def _cues(stream: Stream) -> Iterator[_Cue]:
    """Yields the file's cues, and a last one without text that holds the rest of the file.

    Players show the text after a blank line within a cue, so it counts as a further cue.
    """
    before, has_cues, ended, is_vtt = "", False, 0, False
    for number, timing, lines, is_last in _sections(stream):
        before, has_cues = before + timing, has_cues or bool(timing)
        is_vtt = is_vtt or (not timing and "WEBVTT" in "".join(lines[:5]))
        times = [
            int(h or 0) * 3600 + int(m) * 60 + int(s) for h, m, s in _TIME.findall(timing[:60])
        ]
        pause, ended = (times[0] - ended, times[1]) if len(times) > 1 else (0, ended)
        blocks = [list(run) for _, run in itertools.groupby(lines, lambda line: not line.strip())]
        name = ""  # The number or the name of the next cue.
        if not is_last and blocks and (last := blocks[-1])[-1].strip():
            stands_apart = len(blocks) > 1 and len(last) == 1
            name = last.pop() if stands_apart or last[-1].strip("\ufeff \r\n").isdigit() else ""
        for index, block in enumerate(filter(None, blocks)):
            if timing and block[0].strip() and not (is_vtt and index and _COMMENT.match(block[0])):
                yield _Cue(number, before, block, pause)
                before, pause = "", 0
            else:
                before += "".join(block)
            number += len(block)
        before += name
    if not has_cues and before.strip("\ufeff \r\n") and "WEBVTT" not in before:
        raise DemptError(
            f"{stream.name} has no cue times, so it is no subtitle file. Check --format."
        )
    yield _Cue(0, before, [])


def _sections(stream: Stream) -> Iterator[tuple[int, str, list[str], bool]]:
    """Cuts the file before each line of times.

    A section has the number of its first line after the times, the times (none in the file's
    header), its other lines, and whether it is the last.
    """
    first, timing, lines, length = 1, "", list[str](), 0
    for number, line in enumerate(stream.lines(), start=1):
        if TIMING.match(line):
            yield first, timing, lines, False
            first, timing, lines, length = number + 1, line, [], 0
        elif (length := length + len(line)) > LONGEST_LINE:
            raise too_long(stream.name, number, "text between two cues")
        else:
            lines.append(line)
    yield first, timing, lines, True


def _nodes(text: str) -> list[Node]:
    """Parses a line of a cue. Ruby stays only where the translation has its base text."""
    nodes: list[Node] = []
    done = 0
    for match in _MARKUP.finditer(text):
        kind, written = match.lastgroup, match[0]
        seen = html.unescape(_READING.sub("", written)) if kind in ("ruby", "entity") else ""
        node = Gap(written, "stop") if kind == "voice" else Atom(written, seen, optional=bool(kind))
        nodes += [text[done : match.start()], node]
        done = match.end()
    return [*nodes, text[done:]]
