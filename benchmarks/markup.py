"""Measures how often a tag lands on exactly the words that it has in a human translation.

    DEMPT_DATA=/path/to/data python -m benchmarks.markup

The product gets each source with its tags, and the reference without them. The default
translator only translates the text of each tag. `--own N` also has it translate N whole segments.
"""

import argparse
import collections
import itertools
import json
import os
import re
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from xml.etree import ElementTree
from xml.sax.saxutils import escape, unescape

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax

from dempt_jax import Translator
from dempt_jax.markup.nodes import Atom, Node, Span, phrases_in, raw, visible
from dempt_jax.markup.parsing import paired, with_items
from dempt_jax.markup.placing import Tokens, Wanted, runs_for
from dempt_jax.markup.projection import project
from dempt_jax.text.plain_table import plain_table

_TAG = re.compile(r"(</?\w+>)")
#: Placing is tuned on the segments before this one.
_HELD_OUT = 500
_DECAY = 0.5  # Keeps the weights small.
_LANGUAGES = {"source_lang": "fr", "target_lang": "en"}


def nodes_of(segment: str) -> list[Node]:
    """Parses a segment as the formats do: the model sees an entity's character, and no tag."""
    nodes: list[Node] = []
    for n, part in enumerate(re.split(r"(</?\w+>|&\w+;)", segment)):
        is_entity = part.startswith("&")
        nodes.append(Atom(part, unescape(part) * is_entity, is_entity) if n % 2 else part)
    return list(with_items(paired(nodes)))


def tags_of(segment: str) -> collections.Counter[tuple[str, int, int]]:
    """Counts each tag by its name, and the offsets of its first and last character but spaces."""
    found, opened, offset = collections.Counter[tuple[str, int, int]](), [], 0
    for part in _TAG.split(segment):
        if not _TAG.fullmatch(part):
            offset += len("".join(unescape(part).split()))
        elif part[1] != "/":
            opened.append(offset)
        else:
            found[part[2:-1], opened.pop(), offset] += 1
    return found


def place(row: Mapping[str, str], glosses: Mapping[str, str]) -> str:
    """Puts the source's tags into the reference's plain text."""
    plain = unescape(_TAG.sub("", row["en"]))
    return raw(project(nodes_of(row["fr"]), plain, glosses), lambda new: escape(new.text))


def measure(rows: Sequence[Mapping[str, str]], glosses: Mapping[str, str]) -> list[str]:
    """Returns the number of tags, the share that is exact, and the share of well-formed results."""
    tags = exact = well_formed = 0
    for row in rows:
        written, wanted = place(row, glosses), tags_of(row["en"])
        tags += wanted.total()
        if is_well_formed(written):
            exact, well_formed = exact + (tags_of(written) & wanted).total(), well_formed + 1
    return [str(tags), f"{exact / tags:.1%}", f"{well_formed / len(rows):.1%}"]


def is_well_formed(segment: str) -> bool:
    try:
        ElementTree.fromstring(f"<segment>{segment}</segment>")
    except ElementTree.ParseError:
        return False
    return True


def translate_whole(rows: Sequence[Mapping[str, str]]) -> None:
    """Translates each segment as a unit of an XLIFF file, and counts flags and broken tags."""

    def unit(row: Mapping[str, str]) -> str:
        source = re.sub(r"<(\w+)>", r'<g id="\1">', re.sub(r"</\w+>", "</g >", row["fr"]))
        return f"<file><body><trans-unit><source>{source}</source></trans-unit></body></file>"

    with tempfile.TemporaryDirectory() as folder:
        source, output, report = (Path(folder, name) for name in ("a.xlf", "b.xlf", "report"))
        source.write_text(f'<xliff version="1.2">{"".join(map(unit, rows))}</xliff>', "utf-8")
        Translator.load().translate_file(source, output, report=report, **_LANGUAGES)
        records = [json.loads(line) for line in report.read_text("utf-8").splitlines()]
        units = list(ElementTree.parse(output).iter("trans-unit"))
    ids = [[sorted(g.attrib["id"] for g in side.iter("g")) for side in unit] for unit in units]
    flagged = [record for record in records if record["flags"]]
    print(f"{sum(a == b for a, b in ids)} of {len(rows)} targets have just their source's tags.")
    print(f"{len(flagged)} of {len(records)} have a flag:")
    for record in flagged:
        print(record["flags"], record["source"], record["translation"], sep="\n    ")


def fit(rows: Sequence[Mapping[str, str]], glosses: Mapping[str, str]) -> dict[str, float]:
    """Finds the weights under which the references' own runs are likeliest.

    So that they suit any model, each span counts with the model's gloss, with none, and with the
    reference's words as its gloss.
    """
    cases: list[tuple[np.ndarray, np.ndarray]] = []
    for row in rows:
        nodes, reference = nodes_of(row["fr"]), nodes_of(row["en"])
        source, target = Tokens(visible(nodes)), Tokens(visible(reference))
        for name, start, end in _spans(nodes):
            own = " ".join(source.text[start:end].split())
            runs = runs_for(Wanted(start, end, glosses.get(own, own).rstrip(". ")), source, target)
            spans = _spans(reference)
            right = np.array([(name, *run) in spans for run in runs.ranges.tolist()])
            if not right.any():
                continue
            first, last = runs.ranges[right][runs.features["shift"][right].argmin()]
            others = (Wanted(start, end, gloss) for gloss in (own, target.text[first:last]))
            for each in (runs, *(runs_for(span, source, target) for span in others)):
                cases.append((np.stack([*each.features.values()], 1), right))

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        total, gradient = _DECAY * weights @ weights, 2 * _DECAY * weights
        for features, right in cases:
            scores = features @ weights
            total += logsumexp(scores) - logsumexp(scores[right])
            gradient += softmax(scores) @ features - softmax(scores[right]) @ features[right]
        return total, gradient

    best = minimize(loss, np.zeros(len(runs.features)), jac=True, method="L-BFGS-B").x
    return dict(zip(runs.features, best.round(1).tolist(), strict=True))


def _spans(nodes: Sequence[Node]) -> list[tuple[str, int, int]]:
    """Lists the outermost spans: each one's opening tag, and its characters in the plain text."""
    offsets = itertools.accumulate((len(visible([node])) for node in nodes), initial=0)
    placed = zip(nodes, itertools.pairwise(offsets), strict=True)
    return [(raw([node.opening]), *ends) for node, ends in placed if isinstance(node, Span)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--own", type=int, metavar="N", help="held-out segments to translate")
    parser.add_argument("--glosses", type=Path, help="keeps the model's output for the next run")
    parser.add_argument("--fit", action="store_true", help="print new weights for placing.py")
    flags = parser.parse_args()
    (file,) = Path(os.environ["DEMPT_DATA"], "localization-xml-fr-en").glob("*.jsonl")
    rows = [json.loads(line) for line in file.read_text("utf-8").splitlines()]
    phrases = sorted({phrase for row in rows for phrase in phrases_in(nodes_of(row["fr"]))})
    if flags.glosses and flags.glosses.exists():
        glosses = json.loads(flags.glosses.read_bytes())
    else:
        found = Translator.load().translate([[phrase] for phrase in phrases], **_LANGUAGES)
        glosses = {phrase: document[0] for phrase, document in zip(phrases, found, strict=True)}
        if flags.glosses:
            flags.glosses.write_text(json.dumps(glosses))
    if flags.fit:
        print(json.dumps(fit(rows[:_HELD_OUT], glosses), indent=4))
        return
    table = [["Segments", "Glosses", "Tags", "Exact", "Well-formed"]]
    for name, part in (("tuning", rows[:_HELD_OUT]), ("held out", rows[_HELD_OUT:])):
        tagged = [row for row in part if _TAG.search(row["fr"])]
        for kind, own in (("the model's", glosses), ("none", {p: p for p in phrases})):
            table.append([name, kind, *measure(tagged, own)])
    print(plain_table(table), flush=True)
    if flags.own:
        translate_whole(rows[_HELD_OUT : _HELD_OUT + flags.own])


if __name__ == "__main__":
    main()
