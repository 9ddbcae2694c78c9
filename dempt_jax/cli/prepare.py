"""Clean a corpus and split it by document: News-Commentary v18, or your own files."""

import json
import re
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from dempt_jax.cli.command import Parser, write_output
from dempt_jax.cli.file_flags import add_file_flags, file_side
from dempt_jax.config.parsing import build
from dempt_jax.config.schema import Positive, Seed, Share
from dempt_jax.data.download import NEWS_COMMENTARY, download, news_commentary_name
from dempt_jax.data.preparation import SPLITS, Summary, prepare
from dempt_jax.errors import DemptError
from dempt_jax.files import as_path, cache_folder, check_output, explain_errors
from dempt_jax.formats.corpus import open_pair
from dempt_jax.text.languages import bare_language
from dempt_jax.text.plain_table import plain_table


@dataclass(frozen=True)
class _Split:
    seed: Seed = 0
    held_out: Positive = 150
    train_share: Share = 0.8


def main(arguments: list[str]) -> None:
    parser = Parser("prepare", __doc__)
    parser.add_argument("--pair", metavar="fr-en", help="the source and the target language")
    parser.add_argument("--source-lang", metavar="CODE", help="instead of --pair")
    parser.add_argument("--target-lang", metavar="CODE", help="likewise")
    parser.add_argument("--source", metavar="FILE", help="default: download News-Commentary")
    parser.add_argument("--target", metavar="FILE", help="unless the source has both languages")
    parser.add_argument("--output", type=as_path, metavar="DIR", help="default: data/PAIR")
    parser.add_argument("--url", default=NEWS_COMMENTARY, help="of another folder with its files")
    meanings = "draws the split", "documents in validation, and in test", "of documents to train on"
    for (name, default), meaning in zip(vars(_Split()).items(), meanings, strict=True):
        flag = f"--{name.replace('_', '-')}"
        parser.add_argument(
            flag, default=default, metavar="N", help=f"{meaning} (default: {default})"
        )
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")
    add_file_flags(parser)
    flags = parser.parse_args(arguments)
    split = build(_Split, {name: getattr(flags, name) for name in vars(_Split())})
    first, _, second = (flags.pair or "").partition("-")
    languages = flags.source_lang or first, flags.target_lang or second
    if len({*languages}) < 2 or not all(re.fullmatch(r"\w[\w-]*", code) for code in languages):
        raise DemptError("Name two languages, as in --pair fr-en.")
    if flags.target and not flags.source:
        raise DemptError("--target needs --source.")

    output = flags.output or Path("data", "-".join(languages))
    source = flags.source or _downloaded(flags.url, languages, output)
    texts = open_pair(source, flags.target, replace(file_side(flags, *languages), lenient=True))
    with explain_errors("make the folder", output):
        output.mkdir(parents=True, exist_ok=True)
    paths = {name: [output / f"{name}.{code}" for code in languages] for name in SPLITS}
    for path in (path for both in paths.values() for path in both):
        check_output(path, [as_path(text.file) for text in texts])
    summary = prepare(texts, paths, split.seed, split.held_out, split.train_share)
    write_output(json.dumps(asdict(summary)) + "\n" if flags.json else _described(summary, output))


def _downloaded(url: str, languages: tuple[str, str], output: Path) -> str:
    name = news_commentary_name(*map(bare_language, languages))
    folder = cache_folder("downloads") or output
    folder.mkdir(parents=True, exist_ok=True)
    try:
        download(f"{url.rstrip('/')}/{name}", folder / name)
    except DemptError as error:
        raise DemptError(f"{error} Check the pair, or give a local file in --source.") from error
    return str(folder / name)


def _described(summary: Summary, output: Path) -> str:
    rows = [[name, f"{n:,}", f"{summary.pairs[name]:,}"] for name, n in summary.documents.items()]
    lines = [plain_table([["Split", "Documents", "Pairs"], *rows])]
    for reason, found in summary.dropped.items():
        places = f" (line {', '.join(map(str, found[:5]))}{', ...' * (len(found) > 5)})"
        lines.append(f"Dropped for {reason}: {len(found):,} pair(s){places * bool(found)}")
    shared = ", ".join(f"{count:,} of {where}" for where, count in summary.overlap.items())
    return "\n".join(
        [*lines, f"Overlap, in source sentences: {shared}", f"Written to {output}", ""]
    )
