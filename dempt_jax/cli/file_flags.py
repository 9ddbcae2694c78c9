"""The flags of the commands that read text."""

import argparse
from dataclasses import fields

from dempt_jax.config.parsing import build
from dempt_jax.config.schema import FileOptions
from dempt_jax.errors import DemptError
from dempt_jax.evaluation.result_tables import STYLES
from dempt_jax.formats.common.pieces import Side
from dempt_jax.formats.registry import FORMATS


def add_file_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading files (default: detected; FILE#NAME picks a column)")
    formats = [format.name for format in FORMATS]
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
    given = {field.name: getattr(flags, field.name, None) for field in fields(FileOptions)}
    return {name: value for name, value in given.items() if value is not None}


def file_options(flags: argparse.Namespace) -> FileOptions:
    return build(FileOptions, given_options(flags))


def file_side(flags: argparse.Namespace, source_lang: str | None, target_lang: str | None) -> Side:
    ids = getattr(flags, "document_ids", None)
    return Side("source", source_lang, target_lang, file_options(flags), ids)


def add_comparison_flags(parser: argparse.ArgumentParser, required: bool) -> None:
    several = {"--reference": "true translations", "--hypothesis": "one for each system"}
    for flag, meaning in several.items():
        parser.add_argument(
            flag, required=required, nargs="+", action="extend", metavar="FILE", help=meaning
        )
    parser.add_argument(
        "--names", nargs="+", action="extend", metavar="NAME", help="of the systems"
    )
    parser.add_argument("--source", metavar="FILE", help="what was translated")
    parser.add_argument("--source-lang", metavar="CODE", help="picks it from a file with several")
    parser.add_argument("--target-lang", metavar="CODE", help="likewise, and BLEU's tokeniser")


def system_names(flags: argparse.Namespace) -> list[str]:
    if flags.names and len(flags.names) != len(flags.hypothesis):
        raise DemptError(f"--names needs one name for each of the {len(flags.hypothesis)} systems.")
    return flags.names or flags.hypothesis


def add_style_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_mutually_exclusive_group()
    for style in STYLES:
        group.add_argument(
            f"--{style}", dest="style", action="store_const", const=style, help=f"write {style}"
        )
