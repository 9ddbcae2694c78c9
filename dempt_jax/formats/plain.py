"""Reads one sentence a line. Documents are marked by `<d>`, blank lines, ids, or not at all."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

from dempt_jax.errors import DemptError
from dempt_jax.files import in_bucket
from dempt_jax.formats.common.pieces import FileHead, Piece, Reader, Side
from dempt_jax.formats.common.stream import Stream, named_stream, suffix
from dempt_jax.markup.nodes import raw
from dempt_jax.markup.units import Translation, plain_unit
from dempt_jax.text.documents import BOUNDARY, clean

#: The description of a file that marks its documents by nothing, or at most by blank lines.
UNMARKED = "one sentence a line"


def clean_lines(stream: Stream) -> Iterator[str]:
    """Yields the file's lines, each normalised as a sentence."""
    # Concatenated files keep a byte order mark at each join.
    return (clean(line.lstrip("\ufeff")) for line in stream.lines() if line != "\ufeff")


def recognise(head: FileHead) -> bool:
    """Accepts empty files and those with `<d>` lines. Raises for XML that no format has claimed."""
    is_xml = suffix(head.stream.name) == "xml" or head.text.lstrip().startswith("<?xml")
    if is_xml and head.root not in (None, "doc"):
        raise DemptError(
            f"{head.stream.name} is XML with the root <{head.root}>, which is not that of WMT, "
            "IWSLT, TMX or XLIFF. Convert it to PO or XLIFF, as translate-toolkit's android2po "
            "does for Android's strings."
        )
    return head.root == "doc" or not head.lines or BOUNDARY in head.lines


def read_lines(stream: Stream, side: Side) -> Reader:
    """Reads documents that are marked by `<d>` lines, or else by a file of ids if there is one."""
    blanks = side.options.blank_lines
    if blanks == "boundary":
        return read_blank(stream, side)
    marked = BOUNDARY in clean_lines(stream)
    if not marked and (ids := _ids_for(stream, side)):
        return _with_ids(stream, *ids)
    description = f"{UNMARKED}, with {BOUNDARY} between documents" if marked else UNMARKED
    return Reader(lambda: _pieces(stream, blanks or "sentence"), description)


def read_blank(stream: Stream, side: Side) -> Reader:
    """Reads documents that are separated by blank lines."""
    description = f"{UNMARKED}, with blank lines between documents"
    return Reader(lambda: _pieces(stream, "boundary"), description)


def read_sentences(stream: Stream, side: Side) -> Reader:
    """Reads each line as a document of its own."""

    def pieces() -> Iterator[Piece]:
        blanks = "ignore" if side.options.blank_lines == "ignore" else "sentence"
        return (p._replace(ends=bool(p.units)) for p in _pieces(stream, blanks))

    return Reader(pieces, f"{UNMARKED}, each a document of its own")


def has_inner_blank(stream: Stream) -> bool:
    """Whether a blank line stands between two lines of text."""
    runs = (filled for filled, _ in itertools.groupby(clean_lines(stream), bool))
    return len(list(itertools.islice(filter(None, runs), 2))) == 2


def line_piece(number: int, text: str, ends: bool = False) -> Piece:
    """Returns the piece of a line, which is written as its translation alone."""
    return Piece(number, (plain_unit(text),), _as_line, ends)


def _as_line(translations: Sequence[Translation]) -> str:
    return f"{raw(translations[0].nodes)}\n"


def _pieces(stream: Stream, blanks: str) -> Iterator[Piece]:
    started = False
    for number, line in enumerate(clean_lines(stream), start=1):
        if line == BOUNDARY:
            yield Piece.fixed(number, f"{BOUNDARY}\n", ends=started or blanks != "boundary")
            started = False
        elif line or blanks == "sentence":
            yield line_piece(number, line)
            started = True
        else:
            yield Piece.fixed(number, "\n", ends=started and blanks == "boundary")
            started = started and blanks != "boundary"


def _ids_for(stream: Stream, side: Side) -> tuple[Stream, bool] | None:
    """Finds the file of document ids, and returns it and whether blank lines have ids too.

    A named file with the wrong number of ids is an error. One that merely lies nearby is skipped.
    """
    names = [side.document_ids] if side.document_ids else _neighbours(stream)
    if not names:
        return None
    filled = last = lines = 0
    for lines, line in enumerate(clean_lines(stream), start=1):
        filled, last = filled + bool(line), lines if line else last
    for name in names:
        ids = named_stream(name)
        count = sum(map(bool, clean_lines(ids)))
        if last <= count <= lines or count == filled:
            return ids, last <= count
        if side.document_ids:
            raise DemptError(
                f"{stream.name} has {last} lines, but {ids.name} has {count} document ids. "
                "It needs one for each line."
            )
    return None


def _neighbours(stream: Stream) -> list[str]:
    """Lists the files of document ids that lie where WMT and NTREX keep them."""
    if not stream.is_file or in_bucket(stream.name):
        return []
    path = Path(stream.name).expanduser().absolute()
    bare = path.with_name(path.name.removesuffix(".gz") or path.name)
    places = [bare.with_suffix(".docs"), *(f / "DOCUMENT_IDS.tsv" for f in path.parents[:2])]
    # Since 2024: sources/en-de.txt, references/en-de.refA.txt, system-outputs/en-de/NAME.txt.
    pairs = zip(path.parents[1:3], (path.name.partition(".")[0], path.parent.name), strict=False)
    places += [root / "documents" / f"{pair}.docs" for root, pair in pairs]
    return [str(place) for place in places if place != bare and place.is_file()]


def _with_ids(stream: Stream, ids: Stream, blanks_count: bool) -> Reader:
    def pieces() -> Iterator[Piece]:
        names = itertools.chain(filter(None, clean_lines(ids)), [None])
        ends = (name != following for name, following in itertools.pairwise(names))
        for number, line in enumerate(clean_lines(stream), start=1):
            last = next(ends, None) if line or blanks_count else None
            if last is None:
                yield Piece.fixed(number, "\n")
            else:
                yield line_piece(number, line, ends=last)

    return Reader(pieces, f"{UNMARKED}, with the document ids in {ids.name}", depends=ids.digest())
