"""Reads a glossary from a table or a termbase."""

from dataclasses import replace

from dempt_jax.errors import DemptError
from dempt_jax.formats import tbx, workbook
from dempt_jax.formats.common import columns
from dempt_jax.formats.common.dialect import Dialect
from dempt_jax.formats.common.pieces import FileHead, Side
from dempt_jax.formats.common.stream import named_stream, suffix
from dempt_jax.formats.common.table import Table
from dempt_jax.formats.foreign import refuse_foreign
from dempt_jax.reporting import log
from dempt_jax.text.glossary import Glossary

_ADVICE = "Name the two columns after their languages, or source and target."


def read_glossary(name: str, side: Side) -> Glossary:
    """Reads the columns that a table's header names, or else the first two with text; or a TBX."""
    stream, sheet = named_stream(name), None
    name, head = stream.name, FileHead(stream, side)
    if stream.is_blank():
        raise DemptError(f"The glossary {name} is empty.")
    if workbook.recognise(head):
        sheet = workbook.first_sheet(stream, side)
        stream, dialect = sheet.stream, workbook.DIALECT
    else:
        refuse_foreign(stream, side, "Save the glossary as CSV, TSV, .xlsx or TBX.")
        if head.root in tbx.ROOTS:
            return Glossary(tbx.read_terms(stream, side), side.target_lang, side.source_lang)
        dialect = Dialect.of(stream, tabs=suffix(name) != "csv" and b"\t" in stream.head())
    side = Side("source", side.source_lang, side.target_lang)
    table = Table.of(stream, dialect, replace(side, column="term"), known=2)
    if table.has_header:
        names = ["source" if cell.lower() == "term" else cell for cell in table.names]
        sides = side, replace(side, role="target")
        source, target = (columns.text_column(names, own, name, _ADVICE) for own in sides)
    else:
        source = int(table.names[0] == columns.ID and len(table.names) > 2)
        target = source + 1
        if len(table.names) > target + 1:
            log.warning(
                f"{name} has no known header, so column {source + 1} is read as the terms and "
                f"column {target + 1} as their translations. {_ADVICE}"
            )
    rows = (row for row in table.body() if "".join(row[1]).strip() and row[1][0][:2] != "# ")
    if sheet:
        sheet.warn_of_skipped([source, target])
        skipped = {line for line, column in sheet.skipped if column in (source, target)}
        rows = (row for row in rows if row[0] not in skipped)
    padded = ((line, cells + [""] * max(source, target)) for line, cells in rows)
    entries = ((row[source], row[target], f"{name}, line {line}") for line, row in padded)
    glossary = Glossary(entries, side.target_lang, side.source_lang)
    if not glossary.entries:
        raise DemptError(f"The glossary {name} has no terms.")
    return glossary
