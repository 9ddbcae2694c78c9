"""Reads TSV and CSV. A table with a header is written back with a `hypothesis` column."""

import csv
import io
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from dempt_jax.errors import DemptError
from dempt_jax.formats.common import columns
from dempt_jax.formats.common.pieces import FileHead, Piece, Reader, Side
from dempt_jax.formats.common.stream import Stream
from dempt_jax.formats.plain import as_line
from dempt_jax.text.documents import BOUNDARY, clean
from dempt_jax.text.languages import LANGUAGES

Row = tuple[int, list[str]]

_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_QUOTED = re.compile(r'"(?:[^"]|"")*"')
_SAMPLE = 20
#: The values of `blank_lines` with which an empty row ends a document.
_BREAKING = None, "boundary"


def as_cell(text: str) -> str:
    """Escapes text that a spreadsheet would run as a formula. `from_cell` undoes this."""
    return f"'{text}" if _FORMULA.match(text) else text


def from_cell(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


@dataclass(frozen=True)
class Dialect:
    """A table's delimiter and quoting, with which it reads and writes rows."""

    delimiter: str
    #: Whether cells may be quoted. In published TSV they are not, and a sentence may start with a
    #: quotation mark that it never closes.
    quoted: bool

    @classmethod
    def of(cls, stream: Stream, tabs: bool) -> "Dialect":
        """Detects the quoting of a TSV if `tabs`, and otherwise the delimiter of a CSV."""
        lines = list(itertools.islice(filter(str.strip, _lines(stream)), _SAMPLE))
        if tabs:
            cells = [cell.strip() for line in lines for cell in line.split("\t") if cell.strip()]
            all_quoted = len(cells) > 1 and all(map(_QUOTED.fullmatch, cells))
            return cls("\t", quoted=all_quoted or _needs_its_quotes(stream))
        if lines and re.fullmatch(r"sep=.\s*", lines[0]):
            return cls(lines[0][4], quoted=True)

        def regularity(delimiter: str) -> tuple[int, int]:
            try:
                widths = [len(row) for row in csv.reader(lines, delimiter=delimiter)]
            except csv.Error:
                return 0, 0
            return max([(widths.count(w), w) for w in widths if w > 1], default=(0, 0))

        return cls(max(",;\t|", key=regularity), quoted=True)

    def rows(self, stream: Stream) -> Iterator[Row]:
        """Yields each row's line number and cells."""
        if not self.quoted:
            for number, line in enumerate(_lines(stream), start=1):
                yield number, [*map(_unquoted, line.rstrip("\r\n").split("\t"))]
            return
        # Spaces at a line's end would be an error after a closing quotation mark.
        lines = (line.rstrip(" \r\n") + "\n" for line in _lines(stream))
        reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True, strict=True)
        number = 1
        try:
            for row in reader:
                if not (number == 1 and row and row[0].startswith("sep=")):
                    yield number, row
                number = reader.line_num + 1
        except csv.Error as error:
            raise DemptError(
                f"{stream.name}, line {number}: this row is not CSV ({error}). "
                "Check its quotation marks, or --format."
            ) from error

    def line(self, cells: Sequence[str]) -> str:
        """Formats cells as one row, with its line feed."""
        if not self.quoted:
            return "\t".join(cell.replace("\t", " ") for cell in cells) + "\n"
        buffer = io.StringIO()
        quoting: Any = csv.QUOTE_ALL if self.delimiter == "\t" else csv.QUOTE_MINIMAL
        csv.writer(buffer, delimiter=self.delimiter, quoting=quoting).writerow(cells)
        return f"{buffer.getvalue()[:-2]}\n"


def recognise_tsv(head: FileHead) -> bool:
    return sum("\t" in line for line in head.lines) >= max(0.75 * len(head.lines), 2)


def recognise_csv(head: FileHead) -> bool:
    """Looks for a header of known column names, as sentences have commas too."""
    cells = [cell.strip('" ') for cell in re.split("[,;]", head.lines[0])]
    known = (cell.lower() == "id" or columns.is_known(cell, head.side) for cell in cells)
    return len(cells) > 1 and all(known)


def read_tsv(stream: Stream, side: Side) -> Reader:
    """Reads a TSV, or a CSV that is named like one if its header has no tab."""
    first, commas = next(_lines(stream), ""), Dialect.of(stream, tabs=False)
    cells = [cell.strip('" \r\n') for cell in first.split(commas.delimiter)]
    if "\t" not in first and sum(columns.is_known(cell, side) for cell in cells) > 1:
        return read_csv(stream, side)
    return _open(stream, side, Dialect.of(stream, tabs=True), "TSV")


def read_csv(stream: Stream, side: Side) -> Reader:
    return _open(stream, side, Dialect.of(stream, tabs=False), "CSV")


def find_header(rows: Sequence[Row], side: Side) -> Row | None:
    """Returns the header, if the first row of several cells, or else the first row, is one.

    Rows of a single cell above the header are a title.
    """
    filled = [(number, cells) for number, cells in rows if any(map(str.strip, cells))]
    full = (row for row in filled if sum(map(bool, map(str.strip, row[1]))) > 1)
    for number, cells in (*filled[:1], *itertools.islice(full, 1))[::-1]:
        known = sum(columns.is_known(cell, side) for cell in cells)
        if known and all(len(cell) < 60 and not cell.strip().endswith(".") for cell in cells):
            return number, _trimmed([cell.strip() for cell in cells])
    return None


def _open(stream: Stream, side: Side, dialect: Dialect, kind: str) -> Reader:
    """Chooses the columns of the text and of the document ids, and returns the table's reader."""
    sample = list(itertools.islice(dialect.rows(stream), _SAMPLE))
    header = find_header(sample, side)
    names = header[1] if header else _guessed_names(stream.name, sample)
    text = columns.text_column(names, side, stream.name)
    document = columns.document_column(names, side, stream.name)
    escaped = names[text] == columns.HYPOTHESIS
    kept = [i for i, name in enumerate(names) if name != columns.HYPOTHESIS]

    def as_row(cells: list[str], translations: Sequence[str]) -> str:
        return dialect.line([*(cells[i] for i in kept), as_cell(translations[0])])

    def pieces() -> Iterator[Piece]:
        current, started = None, False
        for number, cells in dialect.rows(stream):
            if header and number <= header[0]:
                named = [*(names[i] for i in kept), columns.HYPOTHESIS]
                yield Piece.fixed(number, dialect.line(named if number == header[0] else cells))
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
            cells = _padded(cells, len(names), side, f"{stream.name}, line {number}")
            if document is not None and (name := cells[document].strip()) not in ("", current):
                yield Piece.fixed(number, f"{BOUNDARY}\n" * (started and not header), started)
                current = name
            started = True
            sentence = clean(from_cell(cells[text]) if escaped else cells[text])
            yield Piece(number, (sentence,), partial(as_row, cells) if header else as_line)

    by = "blank lines" if document is None else f"the column {names[document]}"
    layout = "" if header else " without a header"
    return Reader(pieces, f"{kind}{layout}, column {names[text]}, documents by {by}", str(text))


def _needs_its_quotes(stream: Stream) -> bool:
    """Whether a TSV is a table only if cells in quotation marks may hold tabs and line breaks."""
    widths, opens = set(), False
    for line in filter(str.strip, _lines(stream)):
        widths.add(line.count("\t"))
        opens = opens or line.startswith('"') or '\t"' in line
    return len(widths) > 1 and opens and _is_a_quoted_table(stream)


def _is_a_quoted_table(stream: Stream) -> bool:
    """Whether quoting gives all rows one width, without a cell that swallows other rows."""
    widths = set()
    try:
        for _, cells in Dialect("\t", quoted=True).rows(stream):
            if "".join(cells).strip() not in ("", BOUNDARY):
                widths.add(len(cells))
            quotes_rows = any("\t" in cell and "\n" in cell for cell in cells)
            if quotes_rows or len(widths) > 1:
                return False
    except DemptError:
        return False
    return len(widths) == 1


def _guessed_names(file: str, sample: Sequence[Row]) -> list[str]:
    """Names the columns of a table without a header.

    They get the languages in a file name such as `news-commentary-v18.de-en.tsv`, or else numbers.
    """
    widths = [len(_trimmed(cells)) for _, cells in sample if _trimmed(cells)]
    width = max(sorted(set(widths), reverse=True), key=widths.count, default=1)
    pair = re.search(r"(?<![a-z])([a-z]{2})-([a-z]{2})\.[ct]sv(\.gz)?$", file.lower())
    two = width <= 2 and any(len(cells) > 1 for _, cells in sample)
    if two and pair and all(code in LANGUAGES for code in pair.groups()[:2]):
        return [*pair.groups()[:2]]
    return [str(n + 1) for n in range(width)]


def _padded(cells: list[str], width: int, side: Side, place: str) -> list[str]:
    """Pads a row to the table's width. A wider row is an error, or is emptied if `lenient`."""
    if len(cells := _trimmed(cells)) <= width:
        return cells + [""] * (width - len(cells))
    if side.lenient:
        return [""] * width
    raise DemptError(
        f"{place}: the row has {len(cells)} cells, and the table {width} column(s). "
        "Mend the row, or check --format."
    )


def _trimmed(cells: list[str]) -> list[str]:
    """Drops the blank cells at the end of a row."""
    return cells[: max((i + 1 for i, cell in enumerate(cells) if cell.strip()), default=0)]


def _lines(stream: Stream) -> Iterator[str]:
    return (line.lstrip("\ufeff") for line in stream.lines())


def _unquoted(cell: str) -> str:
    """Unquotes a TSV cell that a spreadsheet quoted because it holds quotation marks."""
    bare = cell.strip()
    return bare[1:-1].replace('""', '"') if '""' in bare and _QUOTED.fullmatch(bare) else cell
