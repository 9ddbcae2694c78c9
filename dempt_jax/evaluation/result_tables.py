"""Formats results as plain text, JSON, CSV, Markdown or LaTeX, with the escapes of each."""

import csv
import io
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from dempt_jax.evaluation.comparison import METRICS
from dempt_jax.evaluation.significance import format_p
from dempt_jax.formats.common.dialect import as_cell
from dempt_jax.text.plain_table import plain_table

#: Each style, and the ending of its files.
STYLES = {"json": ".json", "csv": ".csv", "markdown": ".md", "latex": ".tex"}

#: Results as `evaluate --json` prints them. A system may also have a `pair`, and in `more`
#: further cells by their headings.
Results = Mapping[str, Any]

_LATEX = {
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}",
    "<": "$<$", ">": "$>$", "|": "$|$", "±": r"$\pm$", "[": "{[}", "*": "{*}",
    **{character: f"\\{character}" for character in "&%$#_{}"},
}  # fmt: skip


def render(results: Results, style: str | None) -> str:
    """Formats the results in one of `STYLES`, or as a plain table if `style` is `None`."""
    if style == "json":
        return json.dumps(results, indent=2) + "\n"
    if style == "csv":
        return _csv(results)
    rows = [[" ".join(cell.split()) for cell in row] for row in cells(results)]
    remarks = notes(results)
    left = rows[0].index("System") + 1
    if style == "markdown":
        rows = [[re.sub(r"[\\`*\[\]<>|&~$]|\b_|_\b", r"\\\g<0>", c) for c in row] for row in rows]
        rows.insert(1, ["---"] * left + ["---:"] * (len(rows[0]) - left))
        lines = [f"| {' | '.join(row)} |" for row in rows] + ["", *(f"- {n}" for n in remarks)]
    elif style == "latex":
        table = str.maketrans(_LATEX)
        head, *body = (" & ".join(c.translate(table) for c in row) + r" \\" for row in rows)
        columns = "l" * left + "r" * (len(rows[0]) - left)
        lines = [rf"\begin{{tabular}}{{{columns}}}", r"\hline", head, r"\hline", *body, r"\hline"]
        lines += [r"\end{tabular}", *(f"% {note}" for note in remarks)]
    else:
        lines = [plain_table(rows, left), *remarks]
    return "\n".join([*lines, ""])


def cells(results: Results) -> list[list[str]]:
    """Returns the table's cells: a row of headings, and a row for each system."""
    tested = {metric for system in results["systems"] for metric in system["p_values"]}
    rows = [dict(_cells(system, tested)) for system in results["systems"]]
    fullest = sorted(rows, key=len, reverse=True)
    headings = list(dict.fromkeys(heading for row in fullest for heading in row))
    return [headings, *([row.get(heading, "") for heading in headings] for row in rows)]


def notes(results: Results) -> list[str]:
    """Returns the lines under the table: the metrics' signatures, the tests, and any notes."""
    lines = [f"{METRICS.get(k, k)}: {v}" for k, v in results["signatures"].items()]
    spread = dict.fromkeys(name for system in results["systems"] for name in system["intervals"])
    if spread:
        lines += ["± is half of the 95% interval, and p is against the first system with a score."]
    if drawn := [METRICS[name] for name in spread if name in METRICS.keys() - {"accuracy"}]:
        method = "paired bootstrap, {resamples} resamples, seed {seed}."
        lines[-1] += f" For {', '.join(drawn)}: {method.format(**results['bootstrap'])}"
    return [" ".join(line.split()) for line in (*lines, *results.get("notes", ()))]


def _cells(system: Mapping[str, Any], tested: set[str]) -> Iterator[tuple[str, str]]:
    """Yields a system's headings and cells. Each metric in `tested` gets a column of p-values."""
    if "pair" in system:
        yield "Pair", system["pair"]
    yield "System", system["name"]
    for metric, score in system["scores"].items():
        heading, digits = METRICS.get(metric, metric), 4 if "comet" in metric else 2
        low, high = system["intervals"].get(metric, (0, 0))
        spread = f" ± {(high - low) / 2:.{digits}f}" * (metric in system["intervals"])
        yield heading, f"{score:.{digits}f}{spread}"
        p = system["p_values"].get(metric)
        # Equal translations say nothing about other columns, such as contrastive accuracy.
        same = system.get("identical") and metric in METRICS
        if metric in tested:
            yield f"p ({heading})", "identical" if same else "" if p is None else format_p(p)
    for heading, value in system.get("more", {}).items():
        spec = ",d" if isinstance(value, int) else ".4g" if isinstance(value, float) else ""
        yield heading, format(value, spec)


def _csv(results: Results) -> str:
    """Formats the results unrounded, with text that a spreadsheet will not take for a formula."""
    rows = []
    for system in results["systems"]:
        row = {key: system[key] for key in ("pair", "name") if key in system}
        for metric, score in system["scores"].items():
            low, high = system["intervals"].get(metric, ("", ""))
            row |= {metric: score, f"{metric}_low": low, f"{metric}_high": high}
            row[f"{metric}_p"] = system["p_values"].get(metric, "")
            row[f"{metric}_signature"] = results["signatures"].get(metric, "")
        row |= system.get("more", {})
        rows.append({as_cell(k): as_cell(v) if isinstance(v, str) else v for k, v in row.items()})
    buffer, headings = io.StringIO(), list(dict.fromkeys(key for row in rows for key in row))
    writer = csv.DictWriter(buffer, headings, lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return buffer.getvalue()
