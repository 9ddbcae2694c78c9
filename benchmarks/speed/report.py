"""Formats the results as a Markdown table."""

import os
import platform
import re
import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from benchmarks.speed.measures import MEASURES, Measure

Figures = Sequence[Mapping[str, Any]]
#: For each measure and contestant: the figures of each round, or why there are none.
Results = Mapping[str, Mapping[str, Figures | str]]

_FLAGS = "avx2", "avx512f", "avx512_vnni", "avx_vnni", "amx_tile"
_COLUMNS = "Measure", "Contestant", "Median", "Range", "Ratio", "Peak GiB", "Compile s", "Notes"


def machine() -> str:
    """Names the CPU, and the number of cores that this process may use."""
    path, name = Path("/proc/cpuinfo"), platform.processor() or platform.machine()
    if not path.exists():
        return f"{name}, {os.cpu_count()} cores"
    facts = dict(re.findall(r"(?m)^(.+?)\s*: (.*)$", path.read_text()))
    # A virtual machine's name often hides the generation, which the numbers and flags still tell.
    details = [f"{key} {facts[key]}" for key in ("cpu family", "model") if key in facts]
    details += [flag for flag in _FLAGS if flag in facts.get("flags", "").split()]
    cores = len(os.sched_getaffinity(0))
    return f"{facts.get('model name', name)} ({', '.join(details)}), {cores} cores"


def report(results: Results) -> str:
    """Returns the table. A ratio is a speed over the first contestant's."""
    gauged = results.get("limits", {})
    limits = {name: _median(x) for name, x in gauged.items() if not isinstance(x, str)}
    rows = [_COLUMNS, ["---"] * len(_COLUMNS)]
    for key, contestants in results.items():
        measure, first = MEASURES[key], next(iter(contestants.values()))
        has_peer = next(iter(measure.contestants)) in contestants and not isinstance(first, str)
        title, peer = measure.title, first if has_peer else None
        for name, rounds in contestants.items():
            if isinstance(rounds, str):
                rows.append([title, name, *[""] * 5, f"not run: {rounds}"])
            else:
                rows.append([title, name, *_cells(measure, rounds, peer, limits)])
            title = ""
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _cells(
    measure: Measure, rounds: Figures, peer: Figures | None, limits: Mapping[str, float]
) -> list[str]:
    values, last, notes = [r["value"] for r in rounds], rounds[-1], []
    if "dtype" in last:
        notes.append(last["dtype"])
    if "bandwidth" in last:
        notes.append(f"memory {_median(rounds, 'bandwidth'):.0f} GB/s")
    if "useful" in last:
        notes.append(f"{last['useful']:.0%} full")
    if "flops" in last:
        flops = _median(rounds, "flops")
        share = f", {flops / limits['JAX']:.0%} of the matrix rate" if "JAX" in limits else ""
        notes.append(f"{flops:,.0f} useful GFLOP/s{share}")
    if "late" in last:
        notes.append(f"{last['late']} compilations after warming")
    compared, ratio = peer is not None and peer is not rounds, ""
    if compared:
        ratio = f"{(_median(rounds) / _median(peer)) ** (-1 if measure.in_seconds else 1):.2f}"
    if compared and "outputs" in last:
        same = sum(a == b for a, b in zip(last["outputs"], peer[-1]["outputs"], strict=True))
        notes.append(f"{same} of {len(last['outputs'])} outputs as the peer's")
    return [
        _number(_median(rounds)),
        f"{_number(min(values))} to {_number(max(values))}" if len(values) > 1 else "one round",
        ratio,
        f"{max(r['peak'] for r in rounds) / 2**30:.1f}",
        f"{_median(rounds, 'compile'):.0f}" if "compile" in last else "",
        "; ".join(notes),
    ]


def _median(rounds: Figures, key: str = "value") -> float:
    return statistics.median(r[key] for r in rounds)


def _number(x: float) -> str:
    return f"{x:,.0f}" if x >= 100 else f"{x:.3g}"
