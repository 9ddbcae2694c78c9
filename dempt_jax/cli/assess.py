"""Write blind sheets on which people rate translations, or analyse the filled sheets."""

from dempt_jax.cli.command import Parser, add_field_flags, from_flags, write_output
from dempt_jax.cli.file_flags import add_comparison_flags, file_side, system_names
from dempt_jax.errors import DemptError
from dempt_jax.evaluation.compared_texts import ComparedTexts
from dempt_jax.evaluation.result_tables import render
from dempt_jax.evaluation.sheets import KEY, Sampling, write_sheets
from dempt_jax.files import as_path

_SAMPLING = dict.fromkeys(vars(Sampling()), ("N", "default: {default}"))


def main(parser: Parser, arguments: list[str]) -> None:
    add_comparison_flags(parser, required=False)
    parser.add_argument("--output", type=as_path, metavar="DIR", help="a new folder for the sheets")
    add_field_flags(parser, Sampling, _SAMPLING)
    parser.add_argument("--sheets", type=as_path, metavar="DIR", help="analyse these instead")
    flags = parser.parse_args(arguments)
    sampling = from_flags(Sampling, flags)
    side = file_side(flags, flags.source_lang, flags.target_lang)
    writing = flags.reference, flags.hypothesis, flags.output
    if any(writing) if flags.sheets else not all(writing):
        raise DemptError("Give --reference, --hypothesis and --output; or else --sheets alone.")
    if flags.sheets:
        from dempt_jax.evaluation.ratings import analyse_sheets

        write_output(render(analyse_sheets(flags.sheets, side.options.encoding), flags.style))
        return
    texts = ComparedTexts.read(flags.source, flags.reference, flags.hypothesis, side)
    count = write_sheets(flags.output, texts, system_names(flags), sampling)
    write_output(
        f"{sampling.raters} sheet(s) of {count} sentences are in {flags.output}. Keep {KEY} from "
        "the raters. When the sheets are filled, give the folder in --sheets.\n"
    )
