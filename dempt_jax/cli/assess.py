"""Write blind sheets on which people rate translations, or analyse the filled sheets."""

from dataclasses import dataclass

from dempt_jax.cli.command import Parser, write_output
from dempt_jax.cli.file_flags import (
    add_comparison_flags,
    add_file_flags,
    add_style_flags,
    file_side,
    system_names,
)
from dempt_jax.config.parsing import build
from dempt_jax.config.schema import Positive, Seed
from dempt_jax.errors import DemptError
from dempt_jax.evaluation.compared_texts import ComparedTexts
from dempt_jax.evaluation.result_tables import render
from dempt_jax.evaluation.sheets import KEY, write_sheets
from dempt_jax.files import as_path


@dataclass(frozen=True)
class _Sample:
    documents: Positive = 5
    sentences: Positive = 200
    raters: Positive = 2
    seed: Seed = 0


def main(arguments: list[str]) -> None:
    parser = Parser("assess", __doc__)
    add_comparison_flags(parser, required=False)
    parser.add_argument("--output", type=as_path, metavar="DIR", help="a new folder for the sheets")
    for name, default in vars(_Sample()).items():
        parser.add_argument(f"--{name}", default=default, metavar="N", help=f"default: {default}")
    parser.add_argument("--sheets", type=as_path, metavar="DIR", help="analyse these instead")
    add_style_flags(parser)
    add_file_flags(parser)
    flags = parser.parse_args(arguments)
    sample = build(_Sample, {name: getattr(flags, name) for name in vars(_Sample())})
    side = file_side(flags, flags.source_lang, flags.target_lang)
    writing = flags.reference, flags.hypothesis, flags.output
    if any(writing) if flags.sheets else not all(writing):
        raise DemptError("Give --reference, --hypothesis and --output; or else --sheets alone.")
    if flags.sheets:
        from dempt_jax.evaluation.ratings import analyse_sheets

        write_output(render(analyse_sheets(flags.sheets, side.options.encoding), flags.style))
        return
    texts = ComparedTexts.read(flags.source, flags.reference, flags.hypothesis, side)
    count = write_sheets(flags.output, texts, system_names(flags), **vars(sample))
    write_output(
        f"{sample.raters} sheet(s) of {count} sentences are in {flags.output}. Keep {KEY} from the "
        f"raters. When the sheets are filled, give the folder in --sheets.\n"
    )
