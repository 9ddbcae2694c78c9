"""Aligns a table for a terminal."""

from collections.abc import Sequence

from rich.cells import cell_len


def plain_table(rows: Sequence[Sequence[str]], left: int = 1) -> str:
    """Formats rows as text. The first `left` columns are aligned left, and the others right."""
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]

    def padded(number: int, cell: str) -> str:
        room = " " * (widths[number] - cell_len(cell))
        return cell + room if number < left else room + cell

    return "".join("  ".join(map(padded, range(len(row)), row)).rstrip() + "\n" for row in rows)
