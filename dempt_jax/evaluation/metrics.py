"""BLEU and chrF, as sacreBLEU computes them."""

from collections.abc import Sequence

import numpy as np
from sacrebleu.metrics import BLEU, CHRF
from sacrebleu.metrics.base import Metric

from dempt_jax.errors import DemptError
from dempt_jax.evaluation.compared_texts import Segments
from dempt_jax.evaluation.significance import Measured
from dempt_jax.text.documents import Document, sentences_of
from dempt_jax.text.languages import bare_language

#: Languages without spaces between words, for which sacreBLEU has no tokeniser of their own.
_BY_CHARACTER = ("th", "lo", "km", "my")
#: How many segments' reference n-grams are in memory at a time.
_CHUNK = 1000


def make_metric(name: str, target_lang: str | None) -> Metric:
    """Returns sacreBLEU's metric for the `name` `bleu` or `chrf`."""
    if name == "chrf":
        return CHRF()
    # sacreBLEU picks its tokeniser by the bare code: `zh-CN` would silently get the English one.
    language = bare_language(target_lang or "")
    try:
        return BLEU(trg_lang=language, tokenize="char" if language in _BY_CHARACTER else None)
    except RuntimeError as error:
        raise DemptError(
            f"BLEU for {target_lang} needs MeCab: pip install 'sacrebleu[{language}]'."
        ) from error


def corpus_score(
    metric: Metric, hypotheses: Sequence[Document], references: Sequence[Document]
) -> float:
    return metric.corpus_score(sentences_of(hypotheses), [sentences_of(references)]).score


def measure_surface(metric: Metric, segments: Segments) -> Measured:
    """Scores the systems by BLEU or chrF.

    It gets each segment's statistics from the private methods that sacreBLEU's own significance
    tests use.
    """
    statistics: list[list[list[int]]] = [[] for _ in segments.hypotheses]
    for start in range(0, len(segments.references[0]), _CHUNK):
        chunk = slice(start, start + _CHUNK)
        metric._ref_cache = metric._cache_references([r[chunk] for r in segments.references])
        for counts, hypotheses in zip(statistics, segments.hypotheses, strict=True):
            counts += metric._extract_corpus_statistics(hypotheses[chunk], None)
    return Measured(
        [metric._aggregate_and_compute(counts).score for counts in statistics],
        [np.array(counts) for counts in statistics],
        lambda sums: metric._compute_score_from_stats(sums.tolist()).score,
        str(metric.get_signature()),
    )
