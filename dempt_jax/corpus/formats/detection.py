"""Tells a file's format, by its name and its first lines."""

import json
import re

from dempt_jax.config.schema import Format
from dempt_jax.corpus.documents import BOUNDARY
from dempt_jax.corpus.formats import columns
from dempt_jax.corpus.formats.lines import Stream
from dempt_jax.corpus.formats.pieces import Side
from dempt_jax.corpus.formats.records import EXTRA_ID
from dempt_jax.corpus.formats.subtitles import TIMING
from dempt_jax.errors import DemptError

BY_SUFFIX: dict[str, Format] = {
    "md": "markdown", "markdown": "markdown", "srt": "srt", "vtt": "vtt", "tsv": "tsv",
    "csv": "csv", "jsonl": "jsonl", "ndjson": "jsonl", "json": "jsonl", "tmx": "tmx",
    "sgm": "sgml", "sgml": "sgml",
}  # fmt: skip
_BY_ROOT: dict[str, Format] = {
    "tmx": "tmx", "dataset": "wmt-xml", "mteval": "iwslt-xml", "srcset": "sgml", "refset": "sgml",
    "tstset": "sgml", "url": "iwslt-tags",
}  # fmt: skip
_ROOT = re.compile(
    r"(?:\s|<\?[^>]*>|<!--.*?-->|<!DOCTYPE[^>\[]*(?:\[.*?\])?\s*>)*+<(\w+)[\s>]", re.DOTALL
)
_SAMPLE = 50


def suffix(name: str) -> str:
    stem, _, last = name.lower().removesuffix(".gz").rpartition("/")[2].rpartition(".")
    return last if stem else ""


def detect(stream: Stream, side: Side) -> Format:
    if known := BY_SUFFIX.get(suffix(stream.name)):
        return known
    head = next(stream.blocks(), "").lstrip("\ufeff")
    if found := _ROOT.match(head):
        root = found[1].lower()
        if root == "doc":
            return (
                "sgml" if "<seg" in head.lower() else "iwslt-tags" if "<url>" in head else "lines"
            )
        if root in _BY_ROOT:
            return _BY_ROOT[root]
        if suffix(stream.name) == "xml" or head.lstrip().startswith("<?xml"):
            raise DemptError(
                f"{stream.name} is XML with the root <{root}>, which is not that of WMT, IWSLT or "
                "TMX. To read it as it is, give --format lines."
            )
    lines = [x.strip() for x in head.split("\n" if "\n" in head else "\r") if x.strip()][:_SAMPLE]
    if not lines or BOUNDARY in lines:
        return "lines"
    if re.match(r"WEBVTT(\s|$)", lines[0]):
        return "vtt"
    if len(lines) > 1 and lines[0].isdigit() and TIMING.match(lines[1]):
        return "srt"
    if _is_object(lines[0]):
        return "jsonl"
    if sum(EXTRA_ID in line for line in lines) > len(lines) / 2:
        return "extra-id"
    if sum("\t" in line for line in lines) >= max(0.75 * len(lines), 2):
        return "tsv"
    cells = [cell.strip('" ') for cell in re.split("[,;]", lines[0])]
    return "csv" if len(cells) > 1 and all(_is_name(cell, side) for cell in cells) else "lines"


def _is_name(cell: str, side: Side) -> bool:
    return cell.lower() == "id" or columns.is_known(cell, side)


def _is_object(line: str) -> bool:
    try:
        return line.startswith("{") and bool(json.loads(line))
    except (ValueError, RecursionError):
        return False
