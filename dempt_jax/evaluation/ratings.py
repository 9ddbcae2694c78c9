"""From filled sheets to each system's mean rating, and a test against the first system."""

import collections
import json
import logging
import statistics
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from scipy.stats import wilcoxon

from dempt_jax.errors import DemptError
from dempt_jax.evaluation.sheets import KEY
from dempt_jax.formats.common.stream import Stream
from dempt_jax.formats.delimited import Dialect

log = logging.getLogger(__name__)

#: The paper calls a translation bad if it gets no more, or less than the first system's.
_BAD = 60

Means = dict[tuple[int, ...], float]


class Rating(NamedTuple):
    rater: int
    place: tuple[int, ...]
    systems: list[int]
    score: float
    error: str


def analyse_sheets(folder: Path, encoding: str | None) -> dict[str, Any]:
    """In the form of `evaluate --json`. Only sentences rated for every system count."""
    try:
        key = json.loads("".join(Stream(str(folder / KEY)).blocks()).lstrip("\ufeff"))
        names, items = key["systems"], dict(enumerate(key["items"], start=1))
    except (ValueError, KeyError, TypeError):
        raise DemptError(f"{folder / KEY} is not the key that `dempt assess` wrote.") from None
    ratings = list(_ratings(folder, items, encoding))
    raw = [_means(ratings, n) for n in range(len(names))]
    places = sorted(set(raw[0]).intersection(*raw))
    if not places:
        raise DemptError(f"In {folder}, no sentence has a score for every system. Fill the sheets.")
    if len(ratings) < len(items):
        log.warning(f"{len(items) - len(ratings)} of the {len(items)} rows have no score.")
    scaled, systems = _standardised(ratings), []
    standard = [_means(scaled, n) for n in range(len(names))]
    for n, name in enumerate(names):
        gaps = [round(standard[n][p] - standard[0][p], 9) for p in places]
        bad = sum(raw[n][p] <= _BAD or raw[n][p] < raw[0][p] for p in places)
        errors = collections.Counter(r.error for r in ratings if r.error and n in r.systems)
        sides = {"raw": raw[n], "z": standard[n]}
        systems.append(
            {
                "name": name,
                "scores": {k: statistics.fmean(v[p] for p in places) for k, v in sides.items()},
                "intervals": {},
                "p_values": {"z": float(wilcoxon(gaps).pvalue) if any(gaps) else 1.0} if n else {},
                "more": {"Bad, %": 100 * bad / len(places)}
                | {f"Errors: {kind}": count for kind, count in sorted(errors.items())},
            }
        )
    note = (
        f"{len(places)} sentences, {len({r.rater for r in ratings})} rater(s). z is standardised "
        "for each rater. p is against the first system: Wilcoxon's signed-rank test."
    )
    return {"systems": systems, "signatures": {}, "sentences": len(places), "notes": [note]}


def _ratings(folder: Path, items: Mapping[int, Any], encoding: str | None) -> Iterator[Rating]:
    """Rows may be in any order and in any file, as each has its item's number."""
    seen: dict[int, str] = {}
    for path in sorted(folder.glob("[!.~]*.[cCtT][sS][vV]")):
        stream = Stream(str(path), encoding=encoding)
        rows = Dialect.of(stream, tabs=path.suffix.lower() == ".tsv").rows(stream)
        named = ([cell.strip().lower() for cell in cells] for _, cells in rows)
        if not (header := next((row for row in named if {"item", "score"} <= {*row}), None)):
            raise DemptError(
                f"{path} has no columns item and score. Restore them, or move it away."
            )
        for line, cells in rows:
            row, where = (
                dict(zip(header, map(str.strip, cells), strict=False)),
                f"{path}, line {line}",
            )
            if not row.get("score"):
                continue
            try:
                number, score = (
                    int(row["item"].removesuffix(".0")),
                    float(row["score"].replace(",", ".")),
                )
                item = items[number]
                if not 0 <= score <= 100:
                    raise ValueError
            except (ValueError, KeyError):
                raise DemptError(
                    f"{where}: expected an item of these sheets, and a score from 0 to 100."
                ) from None
            if seen.setdefault(number, where) != where:
                raise DemptError(f"{where}: item {number} is also scored in {seen[number]}.")
            error = row.get("error", "").lower()
            yield Rating(item["rater"], tuple(item["place"]), item["systems"], score, error)


def _standardised(ratings: list[Rating]) -> list[Rating]:
    scales = {}
    for rater in {r.rater for r in ratings}:
        scores = [r.score for r in ratings if r.rater == rater]
        scales[rater] = statistics.fmean(scores), statistics.pstdev(scores) or 1.0
    return [r._replace(score=(r.score - scales[r.rater][0]) / scales[r.rater][1]) for r in ratings]


def _means(ratings: list[Rating], system: int) -> Means:
    scores = collections.defaultdict(list)
    for rating in ratings:
        if system in rating.systems:
            scores[rating.place].append(rating.score)
    return {place: statistics.fmean(own) for place, own in scores.items()}
