"""Runs: stretches of a paragraph with one formatting. They become text and spans, and back."""

import collections
import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from dempt_jax.markup.nodes import Nodes, Span, XmlCode, leaves, raw

#: Properties that differ between runs that look alike.
_INVISIBLE = re.compile(
    r'<w:(?:lang|noProof)\b[^>]*/>|\s(?:lang|altLang|dirty|err|noProof|smtClean)="[^"]*"'
)
_EMPTY = re.compile(r"</?w:rPr/?>|^<a:rPr\s*/>$")


class Run(NamedTuple):
    """A run's text, and its `rPr` element."""

    text: str
    properties: str


@dataclass(frozen=True)
class Formatting(XmlCode):
    """Opens a span whose text has the `rPr` in `raw`, or `closes` it."""

    closes: bool = field(default=False, kw_only=True)


def looks(properties: str) -> str:
    return _EMPTY.sub("", _INVISIBLE.sub("", properties))


def look_of(item: object) -> str | None:
    """A key that groups neighbouring runs that look alike, which Office cuts at every edit."""
    return looks(item.properties) if isinstance(item, Run) else None


def usual_properties(runs: Iterable[Run]) -> str:
    """Returns the formatting that most of a paragraph's text has."""
    lengths, spellings = collections.Counter[str](), dict[str, str]()
    for text, properties in runs:
        spellings.setdefault(looks(properties), properties)
        lengths[looks(properties)] += len(text)
    return spellings[max(lengths, key=lengths.__getitem__)] if lengths else ""


def run_nodes(run: Run, usual: str) -> Nodes:
    """Returns a run's text, in a span if it stands out. The spaces at its ends stay outside."""
    if looks(run.properties) == looks(usual) or not run.text.strip():
        return [run.text]
    before, words, after = run.text.partition(run.text.strip())
    return [before, Span(Formatting(run.properties), [words], Formatting("", closes=True)), after]


def as_runs(
    nodes: Nodes, usual: str, text_run: Callable[[Run], str], code: Callable[[XmlCode], str]
) -> Iterator[str]:
    """Writes a paragraph's nodes as XML, with a function for its text and one for the rest."""
    properties = usual
    for is_code, group in itertools.groupby(leaves(nodes), lambda leaf: isinstance(leaf, XmlCode)):
        if not is_code:
            text = raw(list(group))
            yield text_run(Run(text, properties)) if text else ""
            continue
        for leaf in group:
            if isinstance(leaf, Formatting):
                properties = usual if leaf.closes else leaf.raw
            elif isinstance(leaf, XmlCode):
                yield code(leaf)
