"""Score translations against references, with confidence intervals and significance tests."""

import logging
import re
import sys

from dempt_jax.command import Parser, emit, listed, run
from dempt_jax.config.parsing import build
from dempt_jax.corpus.formats.text import split_name
from dempt_jax.corpus.glossary import Glossary
from dempt_jax.errors import DemptError
from dempt_jax.evaluation.comet import Comet
from dempt_jax.evaluation.comparison import METRICS, Comparison
from dempt_jax.evaluation.significance import Bootstrap
from dempt_jax.evaluation.tables import STYLES, add_style_flags, render
from dempt_jax.evaluation.texts import Texts
from dempt_jax.file_flags import add_comparison_flags, add_file_flags, file_side, system_names
from dempt_jax.files import as_path, check_output
from dempt_jax.report.page import browsable, page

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
        listed(flags.metrics, "metric", METRICS),
        flags.target_lang,
        build(Bootstrap, {"resamples": flags.resamples, "seed": flags.seed}),
        build(Comet, {"model": flags.comet_model, "gpus": flags.comet_gpus}),
        Glossary.read(flags.glossary, side) if flags.glossary else None,
    )
    comparison.check(bool(flags.source))
    inputs = [*flags.reference, *flags.hypothesis, flags.source, flags.glossary, flags.document_ids]
    for path in filter(None, (flags.output, flags.report)):
        check_output(path, [as_path(split_name(name)[0]) for name in filter(None, inputs)])
    if flags.output and flags.output == flags.report:
        raise DemptError("--output and --report name the same file.")

    by_sentence = flags.report or not all(name.startswith("d-") for name in comparison.metrics)
    texts = Texts.read(flags.source, flags.reference, flags.hypothesis, side, by_sentence)
    text = "".join(s for document in texts.references[0] for s in document)
    if not flags.target_lang and len(re.findall("[\u3040-\u9fff]", text)) > len(text) / 4:
        log.warning("The reference looks Chinese or Japanese. BLEU needs --target-lang for those.")

    results = comparison.run(texts, names)
    if flags.report:
        emit(page("Comparison", results, [browsable("", texts, names)]), flags.report)
    implied = {ending: style for style, ending in STYLES.items()}
    style = flags.style or (flags.output and implied.get(flags.output.suffix))
    emit(render(results, style), flags.output)


if __name__ == "__main__":
    sys.exit(run(main, sys.argv[1:]))
