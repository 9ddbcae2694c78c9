"""How the rows of a TSV or CSV are spelt: the delimiter, the quoting, and escaped formulas."""

import csv
import io
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from dempt_jax.errors import DemptError
from dempt_jax.formats.common.stream import Stream
from dempt_jax.text.documents import BOUNDARY

#: A line number, and the cells of the row that starts there.
Row = tuple[int, list[str]]

_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_QUOTED = re.compile(r'"(?:[^"]|"")*"')
#: The number of rows by which a table is judged.
SAMPLE = 20


def as_cell(text: str, source: str = "") -> str:
    """Escapes text that a spreadsheet would run as a formula. `from_cell` undoes this.

    A translation that starts with the same sign as its `source`, as `+ Add` does, is left alone.
    """
    starts_alike = text[:1] in ("=", "+", "-", "@") and source.lstrip().startswith(text[0])
    return f"'{text}" if _FORMULA.match(text) and not starts_alike else text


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
        lines = list(itertools.islice(filter(str.strip, _lines(stream)), SAMPLE))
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


def _lines(stream: Stream) -> Iterator[str]:
    return (line.lstrip("\ufeff") for line in stream.lines())


def _unquoted(cell: str) -> str:
    """Unquotes a TSV cell that a spreadsheet quoted because it holds quotation marks."""
    bare = cell.strip()
    return bare[1:-1].replace('""', '"') if '""' in bare and _QUOTED.fullmatch(bare) else cell
