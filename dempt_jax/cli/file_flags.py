"""The flags of the commands that read text."""

import argparse
import re

from dempt_jax.cli.command import SEVERAL, from_flags
from dempt_jax.config.schema import FileOptions
from dempt_jax.errors import DemptError
from dempt_jax.evaluation.result_tables import STYLES
from dempt_jax.formats.common.pieces import Side
from dempt_jax.formats.registry import FORMATS
from dempt_jax.text.languages import Languages


def add_file_flags(parser: argparse.ArgumentParser) -> None:
    """Adds the flags that override what is detected about input files."""
    group = parser.add_argument_group("reading files (default: detected; FILE#NAME picks a column)")
    formats = [format.name for format in FORMATS]
    group.add_argument("--format", choices=formats, metavar="NAME", help=", ".join(formats))
    group.add_argument("--encoding", metavar="NAME", help="of the input (default: UTF-8)")
    group.add_argument(
        "--blank-lines",
        choices=["boundary", "sentence", "ignore"],
        help="a blank line ends a document, is an empty sentence, or is nothing",
    )
    group.add_argument("--document-ids", metavar="FILE", help="names each line's document")
    group.add_argument("--document-column", metavar="NAME", help="likewise, in a table")


def file_side(flags: argparse.Namespace, source_lang: str | None, target_lang: str | None) -> Side:
    """Returns how to read the source side of files, according to the flags of `add_file_flags`."""
    options, ids = from_flags(FileOptions, flags), getattr(flags, "document_ids", None)
    return Side("source", source_lang, target_lang, options, document_ids=ids)


def add_pair_flags(parser: argparse.ArgumentParser) -> None:
    """Adds the flags that name the two languages of a corpus."""
    parser.add_argument("--pair", metavar="fr-en", help="the source and the target language")
    parser.add_argument("--source-lang", metavar="CODE", help="instead of --pair")
    parser.add_argument("--target-lang", metavar="CODE", help="likewise")


def language_pair(flags: argparse.Namespace) -> Languages:
    """Returns the languages that the flags of `add_pair_flags` name."""
    first, _, second = (flags.pair or "").partition("-")
    languages = flags.source_lang or first, flags.target_lang or second
    if len({*languages}) < 2 or not all(re.fullmatch(r"\w[\w-]*", code) for code in languages):
        raise DemptError("Name two languages, as in --pair fr-en.")
    return languages


def add_parallel_flags(parser: argparse.ArgumentParser) -> None:
    """Adds the flags that name source documents and their translations, and how to read them."""
    parser.add_argument("--source", required=True, metavar="FILE", help="source documents")
    parser.add_argument("--target", metavar="FILE", help="their translations, unless it has them")
    add_file_flags(parser)


def add_comparison_flags(parser: argparse.ArgumentParser, required: bool) -> None:
    """Adds the flags that `evaluate` and `assess` share: input files and the output style."""
    parser.add_argument("--reference", metavar="FILE", help="true translations", **SEVERAL)
    meaning = "one for each system"
    parser.add_argument("--hypothesis", required=required, metavar="FILE", help=meaning, **SEVERAL)
    parser.add_argument("--names", metavar="NAME", help="of the systems", **SEVERAL)
    parser.add_argument("--source", metavar="FILE", help="what was translated")
    parser.add_argument("--source-lang", metavar="CODE", help="picks it from a file with several")
    parser.add_argument("--target-lang", metavar="CODE", help="likewise, and BLEU's tokeniser")
    add_style_flags(parser)
    add_file_flags(parser)


def system_names(flags: argparse.Namespace) -> list[str]:
    """Returns the systems' names: `--names`, or else the names of their files."""
    if flags.names and len(flags.names) != len(flags.hypothesis):
        raise DemptError(f"--names needs one name for each of the {len(flags.hypothesis)} systems.")
    return flags.names or flags.hypothesis


def add_style_flags(parser: argparse.ArgumentParser) -> None:
    """Adds `--json`, `--csv` and the like, of which one may set `flags.style`."""
    group = parser.add_mutually_exclusive_group()
    for style in STYLES:
        group.add_argument(
            f"--{style}", dest="style", action="store_const", const=style, help=f"write {style}"
        )
