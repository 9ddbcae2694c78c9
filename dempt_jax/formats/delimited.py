"""Reads TSV and CSV. A table with a header is written back with a `hypothesis` column."""

import functools
import re
from collections.abc import Iterator, Sequence

from dempt_jax.errors import DemptError
from dempt_jax.formats.common import columns
from dempt_jax.formats.common.dialect import Dialect, as_cell, from_cell
from dempt_jax.formats.common.pieces import FileHead, Piece, Reader, Side
from dempt_jax.formats.common.stream import Stream
from dempt_jax.formats.common.table import Table, trimmed
from dempt_jax.formats.plain import as_line
from dempt_jax.reporting import log
from dempt_jax.text.documents import BOUNDARY, clean

#: The values of `blank_lines` with which an empty row ends a document.
_BREAKING = None, "boundary"


def recognise_tsv(head: FileHead) -> bool:
    """Looks for tabs in most lines, and a reason to take them for the bounds of cells.

    That is a header, a column's name after `#`, or a corpus whose first column has words.
    """
    if sum("\t" in line for line in head.lines) < max(0.75 * len(head.lines), 2):
        return False
    side = head.side
    table = Table.of(head.stream, Dialect.of(head.stream, tabs=True), side)
    if table.has_header or side.column or side.options.document_column:
        return True
    if not side.translating:
        return table.names[0] != columns.ID or len(table.names) > 2
    log.warning(
        f"{head.stream.name} has tabs but no header, so whole lines are translated. If it is a "
        "table, give --format tsv."
    )
    return False


def recognise_csv(head: FileHead) -> bool:
    """Looks for a header of known column names, as sentences have commas too."""
    cells = [cell.strip('" ') for cell in re.split("[,;]", head.lines[0])]
    known = (cell.lower() == columns.ID or columns.is_known(cell, head.side) for cell in cells)
    return len(cells) > 1 and all(known) and bool(columns.count_names(cells, head.side))


def read_tsv(stream: Stream, side: Side) -> Reader:
    """Reads a TSV, or a CSV that is named like one if its header has no tab."""
    first, commas = next(stream.lines(), ""), Dialect.of(stream, tabs=False)
    cells = [cell.strip('\ufeff" \r\n') for cell in first.split(commas.delimiter)]
    if "\t" not in first and columns.count_names(cells, side) > 1:
        return read_csv(stream, side)
    return read_table(Table.of(stream, Dialect.of(stream, tabs=True), side), side, "TSV")


def read_csv(stream: Stream, side: Side) -> Reader:
    return read_table(Table.of(stream, Dialect.of(stream, tabs=False), side), side, "CSV")


def read_table(table: Table, side: Side, kind: str) -> Reader:
    """Chooses the columns of the text and of the document ids, and returns the table's reader."""
    stream, dialect, names, header = table.stream, table.dialect, table.names, table.has_header
    text = columns.text_column(names, side, stream.name)
    document = columns.document_column(names, side, stream.name)
    check_languages = columns.language_check(names, side)
    escaped = names[text] in (columns.HYPOTHESIS, columns.OWN_HYPOTHESIS)
    output = _output_column(table)
    kept = [i for i, name in enumerate(names) if name != output]

    def as_row(cells: list[str], translations: Sequence[str]) -> str:
        return dialect.line([*(cells[i] for i in kept), as_cell(translations[0])])

    def pieces() -> Iterator[Piece]:
        current, started = None, False
        for number, cells in dialect.rows(stream):
            if number <= table.head_end:
                row = [*(names[i] for i in kept), output] if number == table.head_end else cells
                yield Piece.fixed(number, dialect.line(row) if header else "")
                continue
            filled = {cell.strip() for cell in cells} - {""}
            if filled <= {BOUNDARY}:
                ends = bool(filled) or (document is None and side.options.blank_lines in _BREAKING)
                if ends or document is not None or side.options.blank_lines != "sentence":
                    ends = ends and started
                    written = dialect.line(cells) if header else f"{BOUNDARY}\n" * ends
                    yield Piece.fixed(number, written, ends)
                    started = started and not ends
                    continue
            place = f"{stream.name}, line {number}"
            cells = _padded(cells, len(names), side, place)
            check_languages(cells, place)
            if document is not None and (name := cells[document].strip()) not in ("", current):
                yield Piece.fixed(number, f"{BOUNDARY}\n" * (started and not header), started)
                current = name
            started = True
            sentence = clean(from_cell(cells[text]) if escaped else cells[text])
            render = functools.partial(as_row, cells) if header else as_line
            yield Piece(number, (sentence,), render)

    by = "blank lines" if document is None else f"the column {names[document]}"
    title = f" (line {table.head_end} is a title, and is left out)" if table.head_end else ""
    layout = "" if header else f" without a header{title}"
    return Reader(pieces, f"{kind}{layout}, column {names[text]}, documents by {by}", str(text))


def _output_column(table: Table) -> str:
    """Names the column for the translations, so that no cell of the user's is overwritten."""
    if columns.HYPOTHESIS not in table.names:
        return columns.HYPOTHESIS
    index = table.names.index(columns.HYPOTHESIS)
    taken = any("".join(cells[index : index + 1]).strip() for _, cells in table.body())
    return columns.OWN_HYPOTHESIS if taken else columns.HYPOTHESIS


def _padded(cells: list[str], width: int, side: Side, place: str) -> list[str]:
    """Pads a row to the table's width. A wider row is an error, or is emptied if `lenient`."""
    if len(cells := trimmed(cells)) <= width:
        return cells + [""] * (width - len(cells))
    if side.lenient:
        return [""] * width
    raise DemptError(
        f"{place}: the row has {len(cells)} cells, and the table {width} column(s). "
        "Mend the row, or check --format."
    )
