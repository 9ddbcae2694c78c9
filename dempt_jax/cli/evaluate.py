"""Score translations against references, with confidence intervals and significance tests."""

import logging
import re

from dempt_jax.cli.command import Parser, split_list, write_output
from dempt_jax.cli.file_flags import (
    add_comparison_flags,
    add_file_flags,
    add_style_flags,
    file_side,
    system_names,
)
from dempt_jax.config.parsing import build
from dempt_jax.errors import DemptError
from dempt_jax.evaluation.comet import Comet
from dempt_jax.evaluation.compared_texts import ComparedTexts
from dempt_jax.evaluation.comparison import METRICS, Comparison
from dempt_jax.evaluation.result_tables import STYLES, render
from dempt_jax.evaluation.significance import Bootstrap
from dempt_jax.experiments.report.page import browsable, page
from dempt_jax.files import as_path, check_output
from dempt_jax.formats.glossary_file import read_glossary
from dempt_jax.formats.input_file import split_name
from dempt_jax.text.documents import sentences_of

log = logging.getLogger("dempt_jax.evaluate")


def main(arguments: list[str]) -> None:
    parser = Parser("evaluate", __doc__)
    add_comparison_flags(parser, required=True)
    parser.add_argument(
        "--metrics",
        nargs="+",
        default=["bleu,chrf"],
        metavar="LIST",
        help=f"of {', '.join(METRICS)} (default: bleu,chrf)",
    )
    add_style_flags(parser)
    parser.add_argument("--output", type=as_path, metavar="FILE", help="its ending sets the style")
    parser.add_argument("--report", type=as_path, metavar="FILE", help="also write an HTML page")
    parser.add_argument("--glossary", metavar="FILE", help="for ltcr, instead of word alignment")
    for flag, default, meaning in (
        ("--resamples", Bootstrap.resamples, "of the bootstrap; 0 leaves it out"),
        ("--seed", Bootstrap.seed, "draws them"),
        ("--comet-model", Comet.model, "an id or a checkpoint"),
        ("--comet-gpus", Comet.gpus, "how many COMET uses"),
    ):
        parser.add_argument(flag, default=default, metavar="X", help=f"{meaning} ({default})")
    add_file_flags(parser)
    flags = parser.parse_args(arguments)
    names, side = system_names(flags), file_side(flags, flags.source_lang, flags.target_lang)
    comparison = Comparison(
        split_list(flags.metrics, "metric", METRICS),
        flags.target_lang,
        build(Bootstrap, {"resamples": flags.resamples, "seed": flags.seed}),
        build(Comet, {"model": flags.comet_model, "gpus": flags.comet_gpus}),
        read_glossary(flags.glossary, side) if flags.glossary else None,
    )
    comparison.check(bool(flags.source))
    inputs = [*flags.reference, *flags.hypothesis, flags.source, flags.glossary, flags.document_ids]
    for path in filter(None, (flags.output, flags.report)):
        check_output(path, [as_path(split_name(name)[0]) for name in filter(None, inputs)])
    if flags.output and flags.output == flags.report:
        raise DemptError("--output and --report name the same file.")

    by_sentence = flags.report or not all(name.startswith("d-") for name in comparison.metrics)
    texts = ComparedTexts.read(flags.source, flags.reference, flags.hypothesis, side, by_sentence)
    text = "".join(sentences_of(texts.references[0]))
    if not flags.target_lang and len(re.findall("[\u3040-\u9fff]", text)) > len(text) / 4:
        log.warning("The reference looks Chinese or Japanese. BLEU needs --target-lang for those.")

    results = comparison.run(texts, names)
    if flags.report:
        write_output(page("Comparison", results, [browsable("", texts, names)]), flags.report)
    implied = {ending: style for style, ending in STYLES.items()}
    style = flags.style or (flags.output and implied.get(flags.output.suffix))
    write_output(render(results, style), flags.output)
