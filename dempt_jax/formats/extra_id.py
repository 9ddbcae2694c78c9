"""Reads the format of the DeMPT authors' data, whose fields are separated by `<extra_id_0>`."""

from collections.abc import Iterator

from dempt_jax.errors import DemptError
from dempt_jax.formats.common.pieces import FileHead, Piece, Reader, Side
from dempt_jax.formats.common.stream import Stream
from dempt_jax.formats.plain import clean_lines, line_piece

EXTRA_ID = "<extra_id_0>"


def recognise(head: FileHead) -> bool:
    return sum(EXTRA_ID in line for line in head.lines) > len(head.lines) / 2


def read(stream: Stream, side: Side) -> Reader:
    """Reads lines of `context <extra_id_0> source <extra_id_0> target`.

    The contexts are used only to find where documents start.
    """
    wanted, name = (1, "source") if (side.column or side.role) == "source" else (2, "target")

    def pieces() -> Iterator[Piece]:
        previous = None
        for number, line in enumerate(clean_lines(stream), start=1):
            if not line:
                continue
            parts = [part.strip() for part in line.split(EXTRA_ID)]
            if not wanted < len(parts) <= 3:
                raise DemptError(
                    f"{stream.name}, line {number}: expected a context, a source and a target "
                    f"with {EXTRA_ID} between them. Mend the line, or check --format."
                )
            if previous is not None and not _follows(parts[0], previous):
                yield Piece.fixed(number, "<d>\n", ends=True)
            previous = parts[1]
            yield line_piece(number, parts[wanted])

    return Reader(pieces, f"the DeMPT authors' lines, the {name}", name)


def _follows(context: str, previous: str) -> bool:
    """Whether a context continues from the previous sentence.

    It then ends with that sentence, or is the sentence's tail if that was over the budget.
    """
    context, previous = "".join(context.split()), "".join(previous.split())
    return bool(context) and (context.endswith(previous) or previous.endswith(context))
