"""Formats the results as a Markdown table."""

import statistics
from collections.abc import Mapping, Sequence
from typing import Any

from benchmarks.speed.measures import MEASURES

Figures = Sequence[Mapping[str, Any]]
#: For each measure and contestant: the figures of each round, or why there are none.
Results = Mapping[str, Mapping[str, Figures | str]]

_COLUMNS = "Measure", "Contestant", "Median", "Range", "Ratio", "Peak GiB", "Compile s", "Notes"


def report(results: Results) -> str:
    limits = results.get("limits", {}).get("JAX")
    rows = [_COLUMNS, ["---"] * len(_COLUMNS)]
    for measure, contestants in results.items():
        title, first = MEASURES[measure].title, next(iter(contestants.values()))
        peer = None if isinstance(first, str) else first
        for name, rounds in contestants.items():
            if isinstance(rounds, str):
                rows.append([title, name, *[""] * 5, f"not run: {rounds}"])
            else:
                rows.append([title, name, *_cells(rounds, peer, limits)])
            title = ""
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _cells(rounds: Figures, peer: Figures | None, limits: Figures | None) -> list[str]:
    values, last, notes = [r["value"] for r in rounds], rounds[-1], []
    if "bandwidth" in last:
        notes.append(f"memory {_median(rounds, 'bandwidth'):.0f} GB/s")
    if "useful" in last:
        notes.append(f"{last['useful']:.0%} full")
    if "flops" in last:
        flops = _median(rounds, "flops")
        share = f", {flops / _median(limits):.0%} of the limit" if limits else ""
        notes.append(f"{flops:,.0f} useful GFLOP/s{share}")
    compared = peer is not None and peer is not rounds
    if compared and "outputs" in last:
        same = sum(a == b for a, b in zip(last["outputs"], peer[-1]["outputs"], strict=True))
        notes.append(f"{same} of {len(last['outputs'])} outputs as the peer's")
    return [
        _number(_median(rounds)),
        f"{_number(min(values))} to {_number(max(values))}" if len(values) > 1 else "one round",
        f"{_median(rounds) / _median(peer):.2f}" if compared else "",
        f"{max(r['peak'] for r in rounds) / 2**30:.1f}",
        f"{_median(rounds, 'compile'):.0f}" if "compile" in last else "",
        "; ".join(notes),
    ]


def _median(rounds: Figures, key: str = "value") -> float:
    return statistics.median(r[key] for r in rounds)


def _number(x: float) -> str:
    return f"{x:,.0f}" if x >= 100 else f"{x:.3g}"
