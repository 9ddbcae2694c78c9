"""Reads the first sheet of an Excel workbook as a table. Workbooks are not written."""

import collections
import csv
import io
import warnings

from dempt_jax.errors import DemptError, first_line
from dempt_jax.formats import delimited
from dempt_jax.formats.common import elements
from dempt_jax.formats.common.archive import holds, member_stream, open_archive
from dempt_jax.formats.common.dialect import Dialect
from dempt_jax.formats.common.pieces import FileHead, Reader, Side
from dempt_jax.formats.common.stream import Stream
from dempt_jax.formats.common.table import Table
from dempt_jax.reporting import log

DIALECT = Dialect(",", quoted=True)
#: The most cells that a sheet may span, empty ones included.
_MOST_CELLS = 50_000_000


def recognise(head: FileHead) -> bool:
    return holds(head.stream, "xl/workbook.xml")


def read(stream: Stream, side: Side) -> Reader:
    if side.translating:
        raise DemptError(
            f"{stream.name} is a workbook, which is read as a corpus or a glossary but is not "
            "translated. Save the sheet as CSV."
        )
    return delimited.read_table(Table.of(as_csv(stream), DIALECT, side), side, "A workbook")


def as_csv(stream: Stream) -> Stream:
    """Returns the values of the first visible sheet, with a line for each of its rows."""
    import openpyxl  # Slow to import.

    with open_archive(stream, "a workbook") as archive:
        for name in (name for name in archive.namelist() if name.endswith((".xml", ".rels"))):
            # This refuses entities and deep nesting, before another parser meets them.
            collections.deque(elements.parse(member_stream(stream, archive, name)), maxlen=0)
    writer, cells = csv.writer(text := io.StringIO()), 0
    try:
        with stream.open() as file, warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            sheet, *others = (own for own in book.worksheets if own.sheet_state == "visible")
            sheet.reset_dimensions()  # Some programs state them wrongly.
            for row in sheet.iter_rows(values_only=True):
                if (cells := cells + len(row) + 1) > _MOST_CELLS:
                    raise DemptError(f"{stream.name} has over {_MOST_CELLS:,} cells, the limit.")
                writer.writerow("" if v is None else " ".join(str(v).split("\n")) for v in row)
    except (KeyError, TypeError, ValueError, OSError) as error:
        raise DemptError(f"{stream.name} is not a workbook ({first_line(error)}).") from None
    if others:
        names = ", ".join(own.title for own in others)
        log.warning(f"{stream.name}: only the sheet {sheet.title} is read, and not {names}.")
    return Stream(stream.name, text.getvalue().encode())
