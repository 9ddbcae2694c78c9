"""The flags of the commands that read text."""

import argparse
from dataclasses import fields
from typing import get_args

from dempt_jax.config.parsing import build
from dempt_jax.config.schema import FileOptions, Format
from dempt_jax.corpus.formats.pieces import Side


def add_file_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading files (default: detected; FILE#NAME picks a column)")
    formats = get_args(Format)
    group.add_argument("--format", choices=formats, metavar="NAME", help=", ".join(formats))
    group.add_argument("--encoding", metavar="NAME", help="of any file that is not UTF-8")
    group.add_argument(
        "--blank-lines",
        choices=["boundary", "sentence", "ignore"],
        help="a blank line ends a document, is an empty sentence, or is nothing",
    )
    group.add_argument("--document-ids", metavar="FILE", help="names each line's document")
    group.add_argument("--document-column", metavar="NAME", help="likewise, in a table")


def given_options(flags: argparse.Namespace) -> dict[str, str]:
    return {f.name: v for f in fields(FileOptions) if (v := getattr(flags, f.name)) is not None}


def file_side(flags: argparse.Namespace, source_lang: str | None, target_lang: str | None) -> Side:
    options = build(FileOptions, given_options(flags))
    return Side("source", source_lang, target_lang, options, flags.document_ids)
