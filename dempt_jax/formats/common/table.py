"""The layout of a TSV or CSV: its title, its header, and its columns' names."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from dempt_jax.formats.common import columns
from dempt_jax.formats.common.dialect import SAMPLE, Dialect, Row
from dempt_jax.formats.common.pieces import Side
from dempt_jax.formats.common.stream import Stream
from dempt_jax.text.documents import BOUNDARY
from dempt_jax.text.languages import LANGUAGES


@dataclass(frozen=True)
class Table:
    """A table of a corpus or a glossary. Without a header, its columns' `names` are made up."""

    stream: Stream
    dialect: Dialect
    names: list[str]
    has_header: bool
    #: The line of the header, or else of the title; 0 if there is neither.
    head_end: int

    @classmethod
    def of(cls, stream: Stream, dialect: Dialect, side: Side, known: int = 1) -> "Table":
        """Finds the layout. A header must have at least `known` names that are known."""
        sample = list(itertools.islice(dialect.rows(stream), SAMPLE))
        if header := _header(sample, side, known):
            line, cells = header
            width = len(trimmed(cells))
            if width < len(cells):  # Columns without a name count as far as rows fill them.
                widest = max(len(trimmed(row)) for _, row in dialect.rows(stream))
                width = min(widest, len(cells))
            return cls(stream, dialect, [cell.strip() for cell in cells[:width]], True, line)
        title = _title(sample)
        names = _made_up_names(stream.name, [row for row in sample if row[0] > title])
        return cls(stream, dialect, names, False, title)

    def body(self) -> Iterator[Row]:
        """Yields the rows below the title and the header."""
        return (row for row in self.dialect.rows(self.stream) if row[0] > self.head_end)


def trimmed(cells: list[str]) -> list[str]:
    """Drops the blank cells at the end of a row."""
    return cells[: max((i + 1 for i, cell in enumerate(cells) if cell.strip()), default=0)]


def _filled(cells: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _header(rows: Sequence[Row], side: Side, known: int) -> Row | None:
    """Returns the header: the first row of several cells, or the row after it, or the first row."""
    filled = [row for row in rows if _filled(row[1])]
    full = [row for row in filled if _filled(row[1]) > 1]
    candidates = [(row, known) for row in (*full[:1], *filled[:1])] + [
        (row, 2) for row in full[1:2]
    ]
    for (number, cells), least in candidates:
        # A cell that another row repeats, as a language's code may be, is a value and no name.
        others = {pair for line, row in full[:3] if line != number for pair in enumerate(row)}
        count = columns.count_names([c for n, c in enumerate(cells) if (n, c) not in others], side)
        is_text = any(
            len(cell) >= 60 or (count < 2 and cell.strip().endswith(".")) for cell in cells
        )
        if count >= least and not is_text:
            return number, cells
    return None


def _title(rows: Sequence[Row]) -> int:
    """Returns the line of a title above a table without a header, or 0.

    A title is a lone cell without a full stop, and has no delimiter or a blank row after it.
    """
    filled = [n for n, (_, cells) in enumerate(rows) if _filled(cells)]
    if sum(_filled(rows[n][1]) > 1 for n in filled) * 2 < max(len(filled), 1):
        return 0
    (line, cells), *below = rows[filled[0] :]
    lone = len(trimmed(cells)) == 1 and not re.search(
        rf"[.!?…。！？]|{BOUNDARY}", cells[0].strip()[-3:]
    )
    return line if lone and (len(cells) == 1 or not _filled(below[0][1])) else 0


def _made_up_names(file: str, sample: Sequence[Row]) -> list[str]:
    """Names the columns of a table without a header.

    They get the languages in a file name such as `news-commentary-v18.de-en.tsv`, or else numbers.
    A first column without letters holds ids.
    """
    rows = [trimmed(cells) for _, cells in sample if trimmed(cells) not in ([], [BOUNDARY])]
    widths = [*map(len, rows)]
    width = max(sorted(set(widths), reverse=True), key=widths.count, default=1)
    pair = re.search(r"(?<![a-z])([a-z]{2})-([a-z]{2})\.[ct]sv(\.gz)?$", file.lower())
    two = width <= 2 and any(len(cells) > 1 for _, cells in sample)
    if two and pair and all(code in LANGUAGES for code in pair.groups()[:2]):
        return [*pair.groups()[:2]]
    names = [str(n + 1) for n in range(width)]
    if width > 1 and all(re.fullmatch(r"\W*\d[\W\d]*", cells[0]) for cells in rows):
        names[0] = columns.ID
    return names
