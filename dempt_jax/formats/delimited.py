"""Reads TSV and CSV. A table is written back whole, with its translations in one column."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from dempt_jax.errors import DemptError
from dempt_jax.formats.common import columns
from dempt_jax.formats.common.dialect import Dialect, as_cell, from_cell
from dempt_jax.formats.common.messages import read_cell
from dempt_jax.formats.common.pieces import FileHead, Piece, Reader, Side
from dempt_jax.formats.common.stream import Stream
from dempt_jax.formats.common.table import Table, trimmed
from dempt_jax.markup.nodes import raw
from dempt_jax.markup.units import Translation
from dempt_jax.reporting import log
from dempt_jax.text.documents import BOUNDARY, clean
from dempt_jax.text.languages import LANGUAGES

#: The values of `blank_lines` with which an empty row ends a document.
_BREAKING = None, "boundary"


class _Output(NamedTuple):
    """The column that gets the translations. A new one comes after the table's last."""

    column: int
    name: str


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
    # Without a header, these say that the table is a source and a target, in this order.
    has_languages = all(name in LANGUAGES for name in names)
    is_bare_corpus = not header and len(names) == 2 and not side.column
    is_bare_corpus &= has_languages or side.options.format == "tsv"
    if is_bare_corpus:
        side = replace(side, guess_column=True)
    advice = None if header else _naming_advice(stream.name)
    text = columns.text_column(names, side, stream.name, advice)
    document = columns.document_column(names, side, stream.name)
    check_languages = columns.language_check(names, side)
    escaped = names[text] in (columns.HYPOTHESIS, columns.OWN_HYPOTHESIS)
    output = _output_column(table, text, side) if side.translating else _Output(len(names), "")

    def with_output(cells: Sequence[str], cell: str) -> str:
        return dialect.line([*cells[: output.column], cell, *cells[output.column + 1 :]])

    def row_piece(number: int, cells: list[str]) -> Piece:
        unit = read_cell(from_cell(cells[text]) if escaped else cells[text], number, side)
        old = "".join(cells[output.column : output.column + 1])
        if old.strip() and output.name != columns.OWN_HYPOTHESIS and not side.retranslate:
            unit = unit._replace(segments=[unit.segments[0]._replace(kept=clean(from_cell(old)))])

        def write(translations: Sequence[Translation]) -> str:
            return with_output(cells, as_cell(raw(translations[0].nodes), cells[text]) or old)

        return Piece(number, [unit], write)

    def pieces() -> Iterator[Piece]:
        current, started = None, False
        if has_languages and not header:  # Its output may have a name without the languages.
            yield Piece.fixed(1, with_output(names, output.name))
        for number, cells in dialect.rows(stream):
            if number <= table.head_end:
                is_header = header and number == table.head_end
                line = with_output(names, output.name) if is_header else dialect.line(cells)
                yield Piece.fixed(number, line)
                continue
            filled = {cell.strip() for cell in cells} - {""}
            if filled <= {BOUNDARY}:
                ends = bool(filled) or (document is None and side.options.blank_lines in _BREAKING)
                if ends or document is not None or side.options.blank_lines != "sentence":
                    ends = ends and started
                    yield Piece.fixed(number, dialect.line(cells), ends)
                    started = started and not ends
                    continue
            place = f"{stream.name}, line {number}"
            cells = _padded(cells, len(names), side, place)
            check_languages(cells, place)
            if document is not None and (name := cells[document].strip()) not in ("", current):
                yield Piece.fixed(number, ends=started)
                current = name
            started = True
            yield row_piece(number, cells)

    by = "blank lines" if document is None else f"the column {names[document]}"
    title = f" (line {table.head_end} is a title)" if table.head_end else ""
    layout = "" if header else f" without a header{title}"
    description = f"{kind}{layout}, column {names[text]}, documents by {by}"
    return Reader(pieces, description, str(text), is_bare_corpus=is_bare_corpus)


def _naming_advice(file: str) -> str:
    return (
        f"If the first row is a header, name one of its cells, as in '{file}#NAME'. If not, give "
        f"the number, as in '{file}#1'."
    )


def _output_column(table: Table, text: int, side: Side) -> _Output:
    """Chooses the column for the translations, so that no cell of the user's is overwritten.

    The target's own column is filled if it is empty, or has gaps in a table of keys and strings.
    Otherwise it holds references, and a `hypothesis` column goes beside it.
    """
    names = table.names

    def filled_cells(index: int) -> set[bool]:
        rows = (cells for _, cells in table.body() if _cell(cells, text) not in ("", BOUNDARY))
        return {bool(_cell(cells, index)) for cells in rows}

    target = columns.target_column(names, side, table.stream.name) if table.has_header else None
    if target is not None and target != text:
        has_keys = "key" in map(str.lower, names)
        if (filled := filled_cells(target)) == {False} or (False in filled and has_keys):
            return _Output(target, names[target])
    name = columns.HYPOTHESIS
    if name in names and any(_cell(cells, names.index(name)) for _, cells in table.body()):
        name = columns.OWN_HYPOTHESIS
    return _Output(names.index(name) if name in names else len(names), name)


def _cell(cells: Sequence[str], index: int) -> str:
    return "".join(cells[index : index + 1]).strip()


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
