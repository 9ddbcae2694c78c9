"""Align the sentences of documents and their translations, to make a corpus."""

import json
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from dempt_jax.cli.command import Parser, add_field_flags, from_flags, write_output
from dempt_jax.cli.file_flags import add_file_flags, add_pair_flags, file_side, language_pair
from dempt_jax.config.schema import Share
from dempt_jax.errors import DemptError
from dempt_jax.files import as_path
from dempt_jax.formats.input_file import paths_read
from dempt_jax.outputs import Outputs
from dempt_jax.text.languages import Languages

if TYPE_CHECKING:
    from dempt_jax.data.alignment.evidence import Embed
    from dempt_jax.data.alignment.writing import Summary

DEFAULT_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


@dataclass(frozen=True)
class _Options:
    """How sentences are compared, and which links the corpus keeps."""

    encoder: str = DEFAULT_ENCODER
    min_score: Share = 0.0


_FLAGS = {
    "encoder": ("NAME", "a BERT sentence encoder, or none for no download (default: {default})"),
    "min_score": ("X", "leave links that score less, from 0 to 1, out of the corpus"),
}


def main(parser: Parser, arguments: list[str]) -> None:
    parser.add_argument("--source", required=True, metavar="PATH", help="a file or a folder")
    parser.add_argument("--target", metavar="PATH", help="likewise, unless the source has both")
    add_pair_flags(parser)
    parser.add_argument("--output", required=True, type=as_path, metavar="DIR", help="the corpus")
    parser.add_argument("--links", type=as_path, metavar="FILE", help="a JSON line for each link")
    parser.add_overwrite_flag()
    add_field_flags(parser, _Options, _FLAGS)
    parser.add_argument("--json", action="store_true", help="print JSON instead of a summary")
    add_file_flags(parser)
    flags = parser.parse_args(arguments)
    options, languages = from_flags(_Options, flags), language_pair(flags)

    from dempt_jax.data.alignment.reading import read_pairs
    from dempt_jax.data.alignment.writing import write_aligned

    documents = read_pairs(flags.source, flags.target, languages, file_side(flags, *languages))
    corpus = [flags.output / f"corpus.{code}" for code in languages]
    outputs = Outputs(
        files=[flags.links] if flags.links else [],
        folder=flags.output,
        members=corpus,
        inputs=paths_read(flags.source, flags.target, flags.document_ids),
        overwrite=flags.overwrite,
    )
    embed = _load_encoder(options.encoder)
    with outputs.writing() as stage:
        summary = write_aligned(documents, stage, corpus, flags.links, embed, options.min_score)
    text = json.dumps(vars(summary)) if flags.json else _describe(summary, corpus, languages)
    write_output(f"{text}\n")


def _load_encoder(name: str) -> "Embed | None":
    if name == "none":
        return None
    from dempt_jax.models.sentence_encoder import SentenceEncoder

    try:
        return SentenceEncoder(name)
    except DemptError as error:
        raise DemptError(
            f"Cannot load the sentence encoder. {error} To align by anchors and lengths alone, "
            "which needs no download, give --encoder none."
        ) from error


def _describe(summary: "Summary", corpus: list[Path], languages: Languages) -> str:
    """Says what was written and left out, and gives the command that splits the corpus."""
    shapes = ", ".join(f"{count:,} of {shape}" for shape, count in summary.pairs.most_common())
    source, target = (shlex.quote(str(path)) for path in corpus)
    pair = f"--pair {languages[0]}-{languages[1]}"
    if "-" in "".join(languages):
        pair = f"--source-lang {languages[0]} --target-lang {languages[1]}"
    return (
        f"{summary.pairs.total():,} pair(s) in {summary.documents:,} document(s): {shapes}\n"
        f"Left out: {summary.only_in_source:,} sentence(s) only in the source, "
        f"{summary.only_in_target:,} only in the target, "
        f"{summary.below_min_score:,} pair(s) below --min-score\n"
        f"Next: dempt prepare {pair} --source {source} --target {target}"
    )
