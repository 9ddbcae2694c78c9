"""Aligns a table for a terminal."""

from collections.abc import Sequence

from rich.cells import cell_len


def plain_table(rows: Sequence[Sequence[str]], left: int = 1) -> str:
    """A plain table. The first `left` columns are text, and the others numbers."""
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]

    def padded(number: int, cell: str) -> str:
        room = " " * (widths[number] - cell_len(cell))
        return cell + room if number < left else room + cell

    return "".join("  ".join(map(padded, range(len(row)), row)).rstrip() + "\n" for row in rows)
