"""Test whether context helps a model, and show how it is used: attention, windows and tokens."""

import json
from collections.abc import Iterator
from typing import Any

from dempt_jax.cli.command import Parser, in_job, split_list, write_output
from dempt_jax.cli.file_flags import add_parallel_flags
from dempt_jax.cli.model_flags import ModelChoice, add_model_flags
from dempt_jax.errors import DemptError
from dempt_jax.evaluation.metrics import corpus_score, make_metric
from dempt_jax.formats.corpus import read_parallel
from dempt_jax.reporting import Advance
from dempt_jax.text.plain_table import plain_table

ANALYSES = ("attention", "window", "random", "cxmi", "gain")

_WINDOWS = "0,1,2,4,8"
_SHOWN = 10  # Tokens in the table of those that gain most from context.


def main(parser: Parser, arguments: list[str]) -> None:
    add_model_flags(parser)
    add_parallel_flags(parser)
    meaning = f"of {','.join(ANALYSES)} (default: those that suit the model)"
    parser.add_argument("--analyses", nargs="+", metavar="LIST", help=meaning)
    meaning = f"numbers of earlier sentences (default: {_WINDOWS})"
    parser.add_argument("--windows", nargs="+", default=[_WINDOWS], metavar="LIST", help=meaning)
    parser.add_argument("--bleu", action="store_true", help="also translate with each context")
    parser.add_argument("--json", action="store_true", help="print JSON, with every token")
    flags = parser.parse_args(arguments)
    choice = ModelChoice(flags, flags.model)
    names = split_list(flags.analyses or ANALYSES, "analysis", ANALYSES)
    if not all(size.isdecimal() for size in split_list(flags.windows)):
        raise DemptError("--windows takes whole numbers, as in --windows 0,1,3.")
    sources, targets = read_parallel(flags.source, flags.target, choice.side)
    if not any(map(any, targets)):
        raise DemptError(f"{flags.target or flags.source} has no sentences.")
    metric = make_metric("bleu", choice.side.target_lang) if flags.bleu else None

    with in_job() as leader, choice.open() as model:
        from dempt_jax.backends.local.backend import LocalBackend
        from dempt_jax.evaluation.analyses import Analyses
        from dempt_jax.translation.brief import Brief
        from dempt_jax.translation.document_translator import DocumentTranslator

        def bleu(variant: Any, progress: Advance) -> float:
            assert metric
            backend = LocalBackend(variant, search={"raw": True})
            translator = DocumentTranslator(backend, Brief(backend.languages), progress)
            return corpus_score(metric, translator.translate(sources), targets)

        sizes = [*map(int, split_list(flags.windows))]
        analyses = Analyses(model, sources, targets, sizes, bleu=bleu if metric else None)
        results = analyses.run(names, strict=bool(flags.analyses))
    if leader:
        write_output(json.dumps(results) + "\n" if flags.json else "\n".join(_tables(results)))


def _tables(results: dict[str, Any]) -> Iterator[str]:
    """Yields a plain table or a sentence for each analysis in the results."""

    def table(title: str, rows: dict[Any, dict[str, float]]) -> str:
        names = [name for name in next(iter(rows.values())) if name != "sentences"]
        cells = [[str(key), *(f"{row[name]:.3f}" for name in names)] for key, row in rows.items()]
        return plain_table([[title, *names], *cells])

    if "attention" in results:
        yield table("Attention", results["attention"])
    if "window" in results:
        yield table("Earlier sentences", {row["sentences"]: row for row in results["window"]})
    if "random" in results:
        yield table("Context", results["random"])
    if "cxmi" in results:
        tokens = [
            (gain, f"{s['document'] + 1}:{s['sentence'] + 1}", text.strip())
            for s in results["cxmi"]["sentences"]
            for text, gain in s["tokens"]
        ]
        best = sorted((t for t in tokens if t[2].isprintable() and t[2]), reverse=True)[:_SHOWN]
        rows = [[text, place, f"{gain:+.2f}"] for gain, place, text in best]
        yield f"Context adds {results['cxmi']['mean']:.4f} nats to the mean token (CXMI).\n"
        yield plain_table([["Token", "Document:sentence", "Gain"], *rows], left=2)
    if "gain" in results:
        from dempt_jax.evaluation.context_gain import ContextGain  # It imports JAX.

        yield f"{ContextGain(**results['gain']).describe()}\n"
