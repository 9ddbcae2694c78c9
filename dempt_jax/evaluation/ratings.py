"""Reads filled rating sheets, averages each system's ratings, and tests it against the first."""

import collections
import json
import statistics
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from scipy.stats import wilcoxon

from dempt_jax.errors import DemptError
from dempt_jax.evaluation.grouping import group_by_key, mean_by_key
from dempt_jax.evaluation.sheets import KEY
from dempt_jax.formats.common.dialect import Dialect
from dempt_jax.formats.common.stream import Stream
from dempt_jax.reporting import log

#: The paper calls a translation bad if it scores at most this, or less than the first system's.
_BAD = 60


class Rating(NamedTuple):
    """One rater's score for one translation of a sentence."""

    rater: int
    #: The indices of the document and the sentence.
    place: tuple[int, ...]
    #: The systems that gave this translation.
    systems: list[int]
    score: float
    error: str


def analyse_sheets(folder: Path, encoding: str | None) -> dict[str, Any]:
    """Returns the ratings in the form of `evaluate --json`.

    Only sentences that are rated for every system count.
    """
    try:
        key = json.loads("".join(Stream(str(folder / KEY)).blocks()).lstrip("\ufeff"))
        names, items = key["systems"], dict(enumerate(key["items"], start=1))
    except (ValueError, KeyError, TypeError):
        raise DemptError(f"{folder / KEY} is not the key that `dempt assess` wrote.") from None
    ratings = list(_read_ratings(folder, items, encoding))
    raw = [_means(ratings, n) for n in range(len(names))]
    places = sorted(set(raw[0]).intersection(*raw))
    if not places:
        raise DemptError(f"In {folder}, no sentence has a score for every system. Fill the sheets.")
    if len(ratings) < len(items):
        log.warning(f"{len(items) - len(ratings)} of the {len(items)} rows have no score.")
    scaled, systems = _z_scores(ratings), []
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


def _read_ratings(folder: Path, items: Mapping[int, Any], encoding: str | None) -> Iterator[Rating]:
    """Yields the rating in each scored row of the folder's CSV and TSV files.

    Rows may be in any order and in any file, as each has its item's number.
    """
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
            row = dict(zip(header, map(str.strip, cells), strict=False))
            where = f"{path}, line {line}"
            if not row.get("score"):
                continue
            try:
                number = int(row["item"].removesuffix(".0"))
                score = float(row["score"].replace(",", "."))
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


def _z_scores(ratings: list[Rating]) -> list[Rating]:
    """Standardises each score by the mean and the standard deviation of its rater's scores."""
    scores = group_by_key((r.rater, r.score) for r in ratings)
    scales = {k: (statistics.fmean(v), statistics.pstdev(v) or 1.0) for k, v in scores.items()}
    return [r._replace(score=(r.score - scales[r.rater][0]) / scales[r.rater][1]) for r in ratings]


def _means(ratings: list[Rating], system: int) -> dict[tuple[int, ...], float]:
    """Returns the system's mean rating of each sentence, by the sentence's place."""
    return mean_by_key((r.place, r.score) for r in ratings if system in r.systems)
