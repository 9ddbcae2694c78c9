"""Reads SRT and WebVTT. A sentence over several cues is translated whole and spread over them."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dempt_jax.errors import DemptError
from dempt_jax.formats.common.inline import Atom, Gap, Node, Span, paired, parse_lines, visible
from dempt_jax.formats.common.pieces import FileHead, Piece, Reader, Side
from dempt_jax.formats.common.projection import Style, piece_of
from dempt_jax.formats.common.stream import LONGEST_LINE, Stream, too_long

TIMING = re.compile(r"\ufeff?\s*(\d+:)?\d+:\d+([.,]\d+)?\s*-->\s*\d+:\d+")

_MARKUP = re.compile(
    r"(</?[A-Za-z0-9][^<>]{0,200}>|\{\\[^{}]{0,200}\}|&(?:amp|lt|gt|nbsp|lrm|rlm);)"
)
_ENTITIES = {"&amp;": "&", "&lt;": "<", "&gt;": ">", "&nbsp;": "\xa0"}
_SPEAKER = re.compile(r"\s*(?:(?:[-–—♪]|>>)\s*)?")
_ENDED = re.compile(r"[.!?…。！？♪)\]]\W{0,3}$")
_MOST_CUES = 4


class _Cue(NamedTuple):
    """One subtitle: the number of its first line of text, what precedes it, and its lines."""

    line: int
    #: Everything since the previous cue's text: blank lines, comments, the number and the times.
    before: str
    lines: list[str]


def recognise_srt(head: FileHead) -> bool:
    return len(head.lines) > 1 and head.lines[0].isdigit() and bool(TIMING.match(head.lines[1]))


def recognise_vtt(head: FileHead) -> bool:
    return head.lines[0].split()[0] == "WEBVTT"


def read_srt(stream: Stream, side: Side) -> Reader:
    style = Style(lambda text, _: _without_arrows(text).replace("<", "‹").replace("{\\", "{ \\"))
    return Reader(lambda: _pieces(stream, side, style), "SRT subtitles")


def read_vtt(stream: Stream, side: Side) -> Reader:
    style = Style(lambda text, _: _without_arrows(text).replace("&", "&amp;").replace("<", "&lt;"))
    return Reader(lambda: _pieces(stream, side, style), "WebVTT subtitles")


def _without_arrows(text: str) -> str:
    """Replaces the arrow that would make a translation look like a line of cue times."""
    return text.replace("-->", "→")


def _pieces(stream: Stream, side: Side, style: Style) -> Iterator[Piece]:
    nodes: list[Node] = []
    first, count, last = 1, 0, list[Node]()
    for cue in _cues(stream):
        opening, text, closing = parse_lines(cue.lines, _SPEAKER, _nodes)
        text = paired(text)
        if count < _MOST_CUES and not opening.strip() and _continues(last, text):
            end = nodes.pop()
            assert isinstance(end, Gap)
            nodes.append(Gap(end.raw + cue.before + opening, "cue"))
        else:
            yield piece_of(nodes, first, side.lang, style)
            nodes, first, count = [Gap(cue.before + opening, "stop")], cue.line, 0
        nodes += [*text, Gap(closing, "stop")]
        count, last = count + 1, text
    yield piece_of(nodes, first, side.lang, style)


def _continues(earlier: Sequence[Node], later: Sequence[Node]) -> bool:
    """Whether a sentence continues from one cue into the next.

    Cues with tags are never joined, as a tag must close within its cue.
    """
    marked = (n for n in (*earlier, *later) if isinstance(n, Span | Atom))
    if any(isinstance(n, Span) or not n.optional for n in marked):
        return False
    end, start = visible(earlier).strip(), visible(later).strip()
    continues = end.endswith((",", "，", "、")) or start[:1].islower()
    # A name or a German noun has a capital too. Lyrics and signs have no full stop after them.
    continues |= end[-1:].islower() and len(end.split()) > 2 and start.endswith(".")
    return bool(end and start) and continues and not _ENDED.search(end[-4:])


def _cues(stream: Stream) -> Iterator[_Cue]:
    """Yields the file's cues, and a last one without text that holds the rest of the file."""
    before: list[str] = []
    cue, length, has_cues = None, 0, False
    for number, line in enumerate(stream.lines(), start=1):
        timing = TIMING.match(line)
        if (length := len(line) + (0 if timing else length)) > LONGEST_LINE:
            raise too_long(stream.name, number, "text between two cues")
        if cue and (timing or not line.strip()):
            if timing and cue.lines and cue.lines[-1].strip().isdigit():  # No blank line before it.
                before.append(cue.lines.pop())
            yield cue
            cue = None
        if cue:
            cue.lines.append(line)
            continue
        before.append(line)
        if timing:
            cue, before, has_cues = _Cue(number + 1, "".join(before), []), [], True
    rest = "".join(before)
    if not has_cues and rest.strip("\ufeff \r\n") and "WEBVTT" not in rest:
        raise DemptError(
            f"{stream.name} has no cue times, so it is no subtitle file. Check --format."
        )
    yield from [cue] if cue else []
    yield _Cue(0, rest, [])


def _nodes(text: str) -> list[Node]:
    return [
        Atom(part, _ENTITIES.get(part, ""), optional=part[0] == "&") if i % 2 else part
        for i, part in enumerate(_MARKUP.split(text))
    ]
