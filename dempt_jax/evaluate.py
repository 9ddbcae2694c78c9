"""Compare translations with a reference, by BLEU and chrF."""

import json
import logging
import re
import sys
from typing import Any

from dempt_jax.command import Parser, emit, run
from dempt_jax.corpus.documents import align
from dempt_jax.corpus.parallel import read_documents
from dempt_jax.errors import DemptError
from dempt_jax.evaluation.metrics import METRICS, corpus_score, make_metric

log = logging.getLogger("dempt_jax.evaluate")


def main(arguments: list[str]) -> None:
    parser = Parser("evaluate", __doc__)
    parser.add_argument("--reference", required=True, metavar="FILE", help="true translations")
    parser.add_argument(
        "--hypothesis",
        required=True,
        nargs="+",
        action="extend",
        metavar="FILE",
        help="one for each system",
    )
    parser.add_argument("--source", metavar="FILE", help="checked to line up with the reference")
    parser.add_argument(
        "--metrics", nargs="+", default=METRICS, metavar="LIST", help="default: bleu,chrf"
    )
    parser.add_argument("--target-lang", metavar="CODE", help="chooses BLEU's tokeniser")
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")
    flags = parser.parse_args(arguments)
    names = [name.strip().lower() for item in flags.metrics for name in item.split(",")]
    metrics = {name: make_metric(name, flags.target_lang) for name in names}

    reference = read_documents(flags.reference)
    text = "".join(s for document in reference for s in document)
    if not text:
        raise DemptError(f"{flags.reference} has no sentences. Check --reference.")
    if not flags.target_lang and len(re.findall("[\u3040-\u9fff]", text)) > len(text) / 4:
        log.warning("The reference looks Chinese or Japanese. BLEU needs --target-lang for those.")
    if flags.source:
        align(read_documents(flags.source), reference, flags.source, flags.reference)

    systems: list[dict[str, Any]] = []
    for path in flags.hypothesis:
        sides = align(read_documents(path), reference, path, flags.reference)
        hypotheses, references = ([s for document in side for s in document] for side in sides)
        scores = {name: corpus_score(m, hypotheses, references) for name, m in metrics.items()}
        systems.append({"name": path, "scores": scores, "p_values": {}})
    signatures = {name: str(metric.get_signature()) for name, metric in metrics.items()}
    if flags.json:
        emit(json.dumps({"systems": systems, "signatures": signatures}, indent=2) + "\n")
    else:
        emit(_table(systems, signatures))


def _table(systems: list[dict[str, Any]], signatures: dict[str, str]) -> str:
    rows = [["System", *(METRICS[name] for name in signatures)]]
    rows += [[s["name"], *(f"{x:.2f}" for x in s["scores"].values())] for s in systems]
    width = max(len(row[0]) for row in rows)
    lines = [name.ljust(width) + "".join(cell.rjust(8) for cell in cells) for name, *cells in rows]
    notes = [f"{METRICS[name]}: {signature}" for name, signature in signatures.items()]
    return "\n".join([*lines, "", *notes, ""])


if __name__ == "__main__":
    sys.exit(run(main, sys.argv[1:]))
