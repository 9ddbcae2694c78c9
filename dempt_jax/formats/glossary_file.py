"""Reads a glossary from a table."""

import itertools

from dempt_jax.formats.common import columns
from dempt_jax.formats.common.pieces import Side
from dempt_jax.formats.common.stream import Stream, suffix
from dempt_jax.formats.delimited import Dialect
from dempt_jax.text.glossary import Glossary


def read_glossary(name: str, side: Side) -> Glossary:
    """Reads the first two columns of a TSV or CSV, or those that its header names."""
    stream = Stream(name, encoding=side.options.encoding)
    tabs = suffix(name) != "csv" and b"\t" in stream.head()
    rows = Dialect.of(stream, tabs).rows(stream)
    filled = (r for r in rows if "".join(r[1]).strip() and not r[1][0].startswith("# "))
    first, source, target = list(itertools.islice(filled, 1)), 0, 1
    cells = [cell.strip() for _, row in first for cell in row]
    if sum(columns.is_known(cell, side) or cell.lower() == "term" for cell in cells) > 1:
        names = ["source" if cell.lower() == "term" else cell for cell in cells]
        sides = (Side(role, side.source_lang, side.target_lang) for role in ("source", "target"))
        first, (source, target) = [], (columns.text_column(names, s, name) for s in sides)
    padded = ((n, row + [""] * max(source, target)) for n, row in itertools.chain(first, filled))
    return Glossary((row[source], row[target], f"{name}, line {n}") for n, row in padded)
