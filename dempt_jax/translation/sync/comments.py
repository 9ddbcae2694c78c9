"""Carries the comments that people have added to an output of app strings into its next version."""

import collections
import re
from collections.abc import Sequence
from typing import NamedTuple

from dempt_jax.translation.sync.lock import Entry, digest
from dempt_jax.translation.sync.units import Comment, UnitFile


class Added(NamedTuple):
    """A comment that no source has had, and the id of the unit that it stands before, if any."""

    comment: Comment
    before: str | None


def added_comments(output: UnitFile, source: UnitFile, locked: Sequence[Entry]) -> list[Added]:
    of_sources = {digest(comment.text) for _, comment in source.comments}
    of_sources.update(*(entry.comments for entry in locked))
    staying = {own.unit.id for own in source.units}
    ids = [own.unit.id for own in sorted(output.units, key=output.line_of)]
    return [
        Added(comment, next((key for key in ids[number:] if key in staying), None))
        for number, comment in output.comments
        if digest(comment.text) not in of_sources
    ]


def with_comments(new: UnitFile, added: Sequence[Added]) -> str:
    """Returns a file's text with each comment on a line of its own."""
    lines, newline = new.text.split("\n"), "\r\n" if "\r\n" in new.text else "\n"
    places = {own.unit.id: new.line_of(own) - 1 for own in new.units}
    above = collections.defaultdict[int, list[str]](list)
    top = int(bool(re.match("\ufeff|<\\?xml", new.text)) and len(lines) > 1)
    for comment, before in added:
        above[top if comment.is_heading else places.get(before or "", -1)].append(comment.text)
    for number, texts in above.items():
        indent = re.match(r"[ \t]*", lines[number]) if number >= 0 else None
        written = "".join(f"{indent[0] if indent else ''}{text}{newline}" for text in texts)
        is_open_end = number < 0 and lines[-1]
        lines[number] = lines[-1] + newline + written if is_open_end else written + lines[number]
    return "\n".join(lines)
