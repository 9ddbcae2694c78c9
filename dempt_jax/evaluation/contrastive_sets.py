"""Reads the contrastive sets of Voita et al., ContraPro and DiscEvalMT, and scores for them."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from dempt_jax.errors import DemptError, first_line
from dempt_jax.formats.common.stream import Stream
from dempt_jax.formats.plain import clean_lines
from dempt_jax.text.documents import clean

Passage = tuple[str, ...]

_PHENOMENA = ("deixis", "lex_cohesion", "ellipsis_infl", "ellipsis_vp")


class ContrastiveItem(NamedTuple):
    """One example of a contrastive set: a source passage and its candidate translations.

    Each candidate translates all of `source`, but only its last sentence is in question.
    """

    source: Passage
    candidates: Sequence[Passage]
    #: The index of the true candidate.
    true: int
    #: The item's group in each breakdown of the accuracy, such as `{"distance": "2"}`.
    groups: Mapping[str, str]

    @property
    def has_rival(self) -> bool:
        """Whether any candidate differs from the true one."""
        return len(set(self.candidates)) > 1


def read_sets(
    names: Sequence[str], context: Sequence[str] | None = None, encoding: str | None = None
) -> list[ContrastiveItem]:
    """Reads and pools the sets. `context` names ContraPro's source and target context files."""
    items = [item for name in names for item in read_set(name, encoding)]
    return with_context(items, context[0], context[1], encoding) if context else items


def read_set(name: str, encoding: str | None = None) -> list[ContrastiveItem]:
    """Reads one JSON file, in whichever of the three forms it has, and checks its items."""
    stream, items = Stream(name, encoding=encoding), list[ContrastiveItem]()
    try:
        content = json.loads("".join(stream.blocks()).lstrip("\ufeff"))
    except (ValueError, RecursionError) as error:
        raise DemptError(f"{name} is not JSON ({first_line(error)}). Check --set.") from None
    try:
        for item in _items(content, Path(name).name.partition(".")[0]):
            lengths = {len(passage) for passage in (item.source, *item.candidates)}
            if len(lengths) > 1 or 0 in lengths:
                raise ValueError("its source and candidates differ in their number of sentences")
            if len(item.candidates) < 2 or item.true not in range(len(item.candidates)):
                raise ValueError("it needs a true candidate and a false one")
            items.append(item)
        if not any(item.has_rival for item in items):
            raise ValueError("there is none with candidates that differ")
    except (LookupError, TypeError, AttributeError, ValueError, OverflowError) as error:
        reason = f"it has no {error}" if isinstance(error, KeyError) else error
        raise DemptError(
            f"{name}, example {len(items) + 1}: {reason}. Expected a set of Voita et al., "
            "ContraPro or DiscEvalMT."
        ) from None
    return items


def _items(content: Any, stem: str) -> Iterator[ContrastiveItem]:
    """Parses a set. For Voita et al.'s, the `stem` of the file's name tells the phenomenon."""
    if isinstance(content, dict):
        for _, block in sorted(content.items(), key=lambda pair: int(pair[0])):
            yield from _discevalmt(block)
        return
    phenomenon = next((name for name in _PHENOMENA if name in stem), stem)
    for record in content:
        yield _contrapro(record) if "src segment" in record else _voita(record, phenomenon)


def _voita(record: Any, phenomenon: str) -> ContrastiveItem:
    source, *candidates = (_passage(text.split("_eos")) for text in [record["src"], *record["dst"]])
    distance = {"distance": str(record["ctx_dist"])} if "ctx_dist" in record else {}
    groups = {"phenomenon": phenomenon, **distance}
    return ContrastiveItem(source, candidates, true=int(record["true_ind"]), groups=groups)


def _contrapro(record: Any) -> ContrastiveItem:
    texts = [record["ref segment"], *(error["contrastive"] for error in record["errors"])]
    groups = {
        "pronoun": f"{record['src pronoun']}:{record['ref pronoun']}".lower(),
        "distance": str(n) if (n := int(record["ante distance"])) <= 3 else ">3",
        "intrasegmental": str(record.get("intrasegmental")).lower(),
    }
    candidates = [_passage([text]) for text in texts]
    return ContrastiveItem(_passage([record["src segment"]]), candidates, true=0, groups=groups)


def _discevalmt(block: Any) -> Iterator[ContrastiveItem]:
    for example in block.get("examples", ()):
        candidates = [_passage(example["trg"][key]) for key in ("correct", "incorrect")]
        groups = {"phenomenon": "lexical_choice", "type": str(block.get("type", "none"))}
        yield ContrastiveItem(_passage(example["src"]), candidates, true=0, groups=groups)
    for pair in () if "examples" in block else block["trg"]:
        kind = "semi-correct" if "semi-correct" in pair else "correct"
        groups = {"phenomenon": "anaphora", "type": str(pair.get("type", "none")), "kind": kind}
        candidates = [_passage(pair[key]) for key in (kind, "incorrect")]
        yield ContrastiveItem(_passage(block["src"]), candidates, true=0, groups=groups)


def _passage(sentences: Any) -> Passage:
    if isinstance(sentences, str):
        raise TypeError("it has a string where a list of sentences belongs")
    return tuple(clean(s).encode().decode() for s in sentences)  # Refuses a lone surrogate.


def with_context(
    items: Sequence[ContrastiveItem], sources: str, targets: str, encoding: str | None = None
) -> list[ContrastiveItem]:
    """Puts the sentences of ContraPro's context files before each item's source and candidates.

    ContraPro's script writes the same number of lines for each candidate, some of them blank.
    """
    total = sum(len(item.candidates) for item in items)
    sides = [list(clean_lines(Stream(name, encoding=encoding))) for name in (sources, targets)]
    size = len(sides[0]) // total
    for name, lines in zip((sources, targets), sides, strict=True):
        if not size or len(lines) // total != size or any(lines[size * total :]):
            raise DemptError(
                f"{name} has {len(lines)} lines. Both context files need the same number of lines "
                f"for each of the set's {total} candidates."
            )
    results, start = [], 0
    for item in items:
        pairs = zip(*(lines[start : start + size] for lines in sides), strict=True)
        kept = [pair for pair in pairs if pair[0]]
        source, target = (tuple(pair[side] for pair in kept) for side in (0, 1))
        candidates = [target + candidate for candidate in item.candidates]
        results.append(item._replace(source=source + item.source, candidates=candidates))
        start += size * len(item.candidates)
    return results


def read_losses(name: str, items: Sequence[ContrastiveItem]) -> list[list[float]]:
    """Reads each item's losses from a file with a line for each candidate, in the set's order."""
    numbers = []
    for number, line in enumerate(clean_lines(Stream(name)), start=1):
        try:
            numbers += [float(line)] if line else []
            if line and math.isnan(numbers[-1]):
                raise ValueError
        except ValueError:
            raise DemptError(f"{name}, line {number}: {line[:40]!r} is not a number.") from None
    if len(numbers) != (total := sum(len(item.candidates) for item in items)):
        raise DemptError(
            f"{name} has {len(numbers)} scores, but the set has {total} candidates. It needs one "
            "line for each."
        )
    rest = iter(numbers)
    return [[next(rest) for _ in item.candidates] for item in items]
