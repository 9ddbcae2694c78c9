"""Fills the HTML template. All text reaches the page as data or escaped, never as markup."""

import base64
import hashlib
import html
import json
import string
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from sacrebleu.metrics import CHRF

from dempt_jax.evaluation.compared_texts import ComparedTexts
from dempt_jax.evaluation.result_tables import Results, cells, notes

_FOLDER = Path(__file__).parent


class Plot(NamedTuple):
    """A line chart, with the label of its x `axis` and the points of each named line."""

    #: The section of the page that shows it: `curves` or `sweeps`.
    section: str
    title: str
    axis: str
    lines: Mapping[str, Sequence[tuple[Any, float]]]


def browsable(
    pair: str, texts: ComparedTexts, names: Sequence[str], shades: Sequence[Sequence[Any]] = ()
) -> dict[str, Any]:
    """Returns one language pair's data for the sentence browser, with each translation's chrF.

    `shades` has, for each system, the `sentences` of the `cxmi` analysis of its own translation.
    """
    chrf, rows = CHRF(), []
    tokens = [{(x["document"], x["sentence"]): x["tokens"] for x in shade} for shade in shades]
    for d, document in enumerate(texts.references[0]):
        for s, reference in enumerate(document):
            outputs = [system[d][s] for system in texts.hypotheses]
            references = [side[d][s] for side in texts.references]
            scores = {t: round(chrf.sentence_score(t, references).score, 1) for t in outputs}
            key = texts.answer_keys[d] if texts.answer_keys else None
            rows.append(
                {
                    "place": [d + 1, s + 1],
                    "context": " ".join((texts.source or texts.references[0])[d].context.sources),
                    "source": texts.source[d][s] if texts.source else "",
                    "reference": reference,
                    "texts": outputs,
                    "chrf": [scores[text] for text in outputs],
                    "right": [key.accepts(text) for text in outputs] if key else None,
                    "expected": ", ".join(key.expected) if key else "",
                    "tokens": [shade.get((d, s)) for shade in tokens],
                }
            )
    return {"pair": pair, "names": names, "rows": rows}


def page(
    title: str, results: Results, pairs: Sequence[Mapping[str, Any]], plots: Sequence[Plot] = ()
) -> str:
    """Returns the HTML of the report. Each of the `pairs` is a result of `browsable`."""
    data = {
        "table": cells(results),
        "notes": notes(results),
        "plots": [plot._asdict() for plot in plots],
        "pairs": pairs,
    }
    script = "".join(_read(f"{name}.js") for name in ("page", "plots", "browser"))
    return string.Template(_read("page.html")).substitute(
        title=html.escape(title),
        style=_read("page.css"),
        data=json.dumps(data, ensure_ascii=False).replace("<", "\\u003c"),
        script=script,
        digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _read(name: str) -> str:
    return (_FOLDER / name).read_text("utf-8")
