"""Reads the first sheet of an Excel workbook as a table. Workbooks are not written."""

import collections
import csv
import io
import re
import warnings
from collections.abc import Collection, Mapping
from decimal import ROUND_HALF_UP, Decimal
from typing import Any, NamedTuple

from dempt_jax.errors import DemptError, first_line
from dempt_jax.formats import delimited
from dempt_jax.formats.common import elements
from dempt_jax.formats.common.archive import holds, member_stream, open_archive
from dempt_jax.formats.common.dialect import SAMPLE, Dialect
from dempt_jax.formats.common.pieces import FileHead, Reader, Side
from dempt_jax.formats.common.stream import Stream
from dempt_jax.formats.common.table import Table
from dempt_jax.reporting import log

DIALECT = Dialect(",", quoted=True)
#: The most cells that a sheet may span, empty ones included.
_MOST_CELLS = 50_000_000
_CELLS_NAMED = 10
#: The formats of whole numbers and percentages, which look alike in every locale.
_PLAIN_NUMBER = re.compile(r"(0+)(%?)")


class Sheet(NamedTuple):
    """A sheet as CSV, with a line for each of its rows."""

    stream: Stream
    #: The cells that are left empty, as the file does not say what they show. It maps the row,
    #: from 1, and the column, from 0, to a name such as `B3`.
    skipped: Mapping[tuple[int, int], str]

    def warn_of_skipped(self, columns: Collection[int]) -> None:
        if names := [name for (_, column), name in self.skipped.items() if column in columns]:
            listed = ", ".join(names[:_CELLS_NAMED]) + ", ..." * (len(names) > _CELLS_NAMED)
            log.warning(
                f"{self.stream.name}: {len(names)} cell(s) are skipped ({listed}), as they hold a "
                "date, an error or another value that is not text. Format them as text, and type "
                "them again."
            )


def recognise(head: FileHead) -> bool:
    return holds(head.stream, "xl/workbook.xml")


def read(stream: Stream, side: Side) -> Reader:
    if side.translating:
        raise DemptError(
            f"{stream.name} is a workbook, which is read as a corpus or a glossary but is not "
            "translated. Save the sheet as CSV."
        )
    sheet = first_sheet(stream, side)
    reader = delimited.read_table(Table.of(sheet.stream, DIALECT, side), side, "A workbook")
    sheet.warn_of_skipped([int(reader.column or 0)])
    return reader


def first_sheet(stream: Stream, side: Side) -> Sheet:
    """Returns the text that the first visible sheet shows."""
    import openpyxl  # Slow to import.

    with open_archive(stream, "a workbook") as archive:
        for name in (name for name in archive.namelist() if name.endswith((".xml", ".rels"))):
            # This refuses entities and deep nesting, before another parser meets them.
            collections.deque(elements.parse(member_stream(stream, archive, name)), maxlen=0)
    try:
        with stream.open() as file, warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            first, *others = sheets = [s for s in book.worksheets if s.sheet_state == "visible"]
            for sheet in sheets:
                sheet.reset_dimensions()  # Some programs state them wrongly.
            table = next(filter(_has_two_columns, sheets), first)
            if table is not first and not side.column:
                raise DemptError(
                    f"{stream.name}: only the first sheet is read, and {first.title!r} has no "
                    f"table of two columns. Move the sheet {table.title!r} to the front."
                )
            found = _read_sheet(first, stream.name)
    except (KeyError, TypeError, ValueError, OSError) as error:
        raise DemptError(f"{stream.name} is not a workbook ({first_line(error)}).") from None
    if others:
        names = ", ".join(sheet.title for sheet in others)
        log.warning(f"{stream.name}: only the sheet {first.title} is read, and not {names}.")
    return found


def _has_two_columns(sheet: Any) -> bool:
    rows = sheet.iter_rows(max_row=SAMPLE, values_only=True)
    return any(sum(value is not None for value in row) > 1 for row in rows)


def _read_sheet(sheet: Any, name: str) -> Sheet:
    writer, cells, skipped = csv.writer(text := io.StringIO()), 0, dict[tuple[int, int], str]()
    for number, row in enumerate(sheet.iter_rows(), start=1):
        if (cells := cells + len(row) + 1) > _MOST_CELLS:
            raise DemptError(f"{name} has over {_MOST_CELLS:,} cells, the limit.")
        shown = [*map(_displayed, row)]
        skipped |= {(number, n): row[n].coordinate for n, cell in enumerate(shown) if cell is None}
        writer.writerow(re.sub(r"\r\n?|\n", " ", cell or "") for cell in shown)
    return Sheet(Stream(name, text.getvalue().encode(), "utf-8"), skipped)


def _displayed(cell: Any) -> str | None:
    """Returns the text that a cell shows, or `None` if that depends on the reader's locale."""
    if cell.value is None or cell.data_type == "s":
        return cell.value or ""
    if cell.data_type != "n":
        return None
    number = Decimal(str(cell.value))
    if cell.number_format in ("General", "@"):
        return str(int(number)) if number == int(number) else None
    if not (plain := _PLAIN_NUMBER.fullmatch(cell.number_format)):
        return None
    whole = int((number * (100 if plain[2] else 1)).to_integral_value(ROUND_HALF_UP))
    return f"{whole:0{len(plain[1])}d}{plain[2]}"
