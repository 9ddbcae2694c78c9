"""Clean a corpus and split it by document: News-Commentary v18, or your own files."""

import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from dempt_jax.cli.command import Parser, add_field_flags, from_flags, write_output
from dempt_jax.cli.file_flags import add_file_flags, add_pair_flags, file_side, language_pair
from dempt_jax.config.schema import Positive, Seed, Share
from dempt_jax.data.download import NEWS_COMMENTARY, download, news_commentary_name
from dempt_jax.data.preparation import SPLITS, Summary, prepare
from dempt_jax.errors import DemptError
from dempt_jax.files import as_path, cache_folder, make_folder
from dempt_jax.formats.corpus import open_pair
from dempt_jax.formats.input_file import paths_read
from dempt_jax.outputs import Outputs
from dempt_jax.text.documents import UnequalSides
from dempt_jax.text.languages import bare_language
from dempt_jax.text.plain_table import plain_table


@dataclass(frozen=True)
class _Split:
    """How the documents are divided into training, validation and test sets."""

    seed: Seed = 0
    held_out: Positive = 150
    train_share: Share = 0.8


_SPLIT_FLAGS = {
    "seed": ("N", "draws the split (default: {default})"),
    "held_out": ("N", "documents in validation, and in test (default: {default})"),
    "train_share": ("N", "of documents to train on (default: {default})"),
}


def main(parser: Parser, arguments: list[str]) -> None:
    add_pair_flags(parser)
    parser.add_argument("--source", metavar="FILE", help="default: download News-Commentary")
    parser.add_argument("--target", metavar="FILE", help="unless the source has both languages")
    parser.add_argument("--output", type=as_path, metavar="DIR", help="default: data/PAIR")
    parser.add_overwrite_flag()
    parser.add_argument("--url", default=NEWS_COMMENTARY, help="of another folder with its files")
    add_field_flags(parser, _Split, _SPLIT_FLAGS)
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")
    add_file_flags(parser)
    flags = parser.parse_args(arguments)
    split = from_flags(_Split, flags)
    languages = language_pair(flags)
    if flags.target and not flags.source:
        raise DemptError("--target needs --source.")

    output = flags.output or Path("data", "-".join(languages))
    paths = {name: [output / f"{name}.{code}" for code in languages] for name in SPLITS}
    outputs = Outputs(
        folder=output,
        members=[path for both in paths.values() for path in both],
        inputs=paths_read(flags.source, flags.target, flags.document_ids),
        overwrite=flags.overwrite,
    )
    source = flags.source or _download_corpus(flags.url, languages, output)
    texts = open_pair(source, flags.target, replace(file_side(flags, *languages), lenient=True))
    try:
        with outputs.writing() as stage:
            summary = prepare(texts, stage, paths, split.seed, split.held_out, split.train_share)
    except UnequalSides as error:
        raise DemptError(f"{error} If they are not aligned yet, run `dempt align`.") from error
    write_output(json.dumps(asdict(summary)) + "\n" if flags.json else _table(summary, output))


def _download_corpus(url: str, languages: tuple[str, str], output: Path) -> str:
    """Downloads News-Commentary into the cache, or else into `output`, and returns its path."""
    name = news_commentary_name(*map(bare_language, languages))
    folder = cache_folder("downloads") or output
    make_folder(folder)
    try:
        download(f"{url.rstrip('/')}/{name}", folder / name)
    except DemptError as error:
        raise DemptError(f"{error} Check the pair, or give a local file in --source.") from error
    return str(folder / name)


def _table(summary: Summary, output: Path) -> str:
    """Describes the sizes of the splits, the pairs that were dropped, and the overlap."""
    rows = [[name, f"{n:,}", f"{summary.pairs[name]:,}"] for name, n in summary.documents.items()]
    lines = [plain_table([["Split", "Documents", "Pairs"], *rows])]
    for reason, numbers in summary.dropped.items():
        places = f" (line {', '.join(map(str, numbers[:5]))}{', ...' * (len(numbers) > 5)})"
        lines.append(f"Dropped for {reason}: {len(numbers):,} pair(s){places * bool(numbers)}")
    shared = ", ".join(f"{count:,} of {where}" for where, count in summary.overlap.items())
    lines += [f"Overlap, in source sentences: {shared}", f"Written to {output}", ""]
    return "\n".join(lines)
