"""Score translations against references, with confidence intervals and significance tests."""

from dempt_jax.cli.command import (
    Parser,
    add_field_flags,
    from_flags,
    output_bytes,
    split_list,
    write_output,
)
from dempt_jax.cli.file_flags import add_comparison_flags, file_side, system_names
from dempt_jax.errors import DemptError
from dempt_jax.evaluation.comet import Comet
from dempt_jax.evaluation.compared_texts import ComparedTexts
from dempt_jax.evaluation.comparison import METRICS, Comparison
from dempt_jax.evaluation.result_tables import STYLES, render
from dempt_jax.evaluation.significance import Bootstrap
from dempt_jax.experiments.report.page import browsable, page
from dempt_jax.files import as_path
from dempt_jax.formats.glossary_file import read_glossary
from dempt_jax.formats.input_file import paths_read
from dempt_jax.outputs import Outputs

_BOOTSTRAP = {
    "resamples": ("X", "of the bootstrap; 0 leaves it out ({default})"),
    "seed": ("X", "draws them ({default})"),
}
_COMET = {
    "model": ("X", "an id or a checkpoint (Unbabel's wmt22-comet-da, or wmt22-cometkiwi-da)"),
    "gpus": ("X", "how many COMET uses (1 if it can use one, else 0)"),
}


def main(parser: Parser, arguments: list[str]) -> None:
    add_comparison_flags(parser, required=True)
    meaning = f"of {', '.join(METRICS)} (default: bleu,chrf; without --reference, comet)"
    parser.add_argument("--metrics", nargs="+", metavar="LIST", help=meaning)
    parser.add_argument("--output", type=as_path, metavar="FILE", help="its ending sets the style")
    parser.add_argument("--report", type=as_path, metavar="FILE", help="also write an HTML page")
    parser.add_argument("--glossary", metavar="FILE", help="for ltcr, instead of word alignment")
    add_field_flags(parser, Bootstrap, _BOOTSTRAP)
    add_field_flags(parser, Comet, _COMET, "comet_")
    flags = parser.parse_args(arguments)
    references = flags.reference or []
    if not references and (flags.report or not (flags.source or flags.metrics)):
        raise DemptError("Give --reference. Or, for COMET alone and no --report, give --source.")
    names, side = system_names(flags), file_side(flags, flags.source_lang, flags.target_lang)
    comparison = Comparison(
        metrics=split_list(
            flags.metrics or ["bleu,chrf" if references else "comet"], "metric", METRICS
        ),
        target_lang=flags.target_lang,
        bootstrap=from_flags(Bootstrap, flags),
        comet=from_flags(Comet, flags, "comet_"),
        glossary=read_glossary(flags.glossary, side) if flags.glossary else None,
    )
    comparison.check(has_source=bool(flags.source), has_reference=bool(references))
    inputs = [*references, *flags.hypothesis, flags.source, flags.glossary, flags.document_ids]
    files = [*filter(None, (flags.output, flags.report))]
    outputs = Outputs(files=files, inputs=paths_read(*inputs))

    by_sentence = flags.report or not all(name.startswith("d-") for name in comparison.metrics)
    texts = ComparedTexts.read(flags.source, references, flags.hypothesis, side, by_sentence)
    results = comparison.run(texts, names)
    styles_by_suffix = {ending: style for style, ending in STYLES.items()}
    style = flags.style or (flags.output and styles_by_suffix.get(flags.output.suffix))
    with outputs.writing() as stage:
        if flags.report:
            report = page("Comparison", results, [browsable("", texts, names)])
            stage.write(flags.report, output_bytes(report))
        if flags.output:
            stage.write(flags.output, output_bytes(render(results, style)))
    if not flags.output:
        write_output(render(results, style))
