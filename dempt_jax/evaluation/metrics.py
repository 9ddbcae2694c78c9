"""BLEU and chrF, as sacreBLEU computes them."""

from collections.abc import Sequence

from sacrebleu.metrics import BLEU, CHRF
from sacrebleu.metrics.base import Metric

from dempt_jax.corpus.languages import bare_language
from dempt_jax.errors import DemptError

#: Each metric's name in flags and JSON, and its heading in tables.
METRICS = {"bleu": "BLEU", "chrf": "chrF"}


def make_metric(name: str, target_lang: str | None) -> Metric:
    if name not in METRICS:
        raise DemptError(f"Unknown metric {name!r}. Choose from: {', '.join(METRICS)}.")
    if name == "chrf":
        return CHRF()
    # sacreBLEU picks its tokeniser by the bare code: `zh-CN` would silently get the English one.
    language = bare_language(target_lang or "")
    try:
        return BLEU(trg_lang=language)
    except RuntimeError as error:
        raise DemptError(
            f"BLEU for {target_lang} needs MeCab: pip install 'sacrebleu[{language}]'."
        ) from error


def corpus_score(metric: Metric, hypotheses: Sequence[str], references: Sequence[str]) -> float:
    return metric.corpus_score(hypotheses, [references]).score
