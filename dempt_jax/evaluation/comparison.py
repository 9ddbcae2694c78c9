"""Scores several systems by several metrics, and tests each against the first."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from dempt_jax.errors import DemptError
from dempt_jax.evaluation.accuracy import METHOD, compare_by_keys
from dempt_jax.evaluation.blonde import measure_blonde
from dempt_jax.evaluation.comet import Comet
from dempt_jax.evaluation.compared_texts import ComparedTexts
from dempt_jax.evaluation.consistency import measure_consistency
from dempt_jax.evaluation.metrics import make_metric, measure_surface
from dempt_jax.evaluation.significance import Bootstrap, Measured, interval, p_value
from dempt_jax.evaluation.tools import TOOLS, find_tool
from dempt_jax.reporting import log
from dempt_jax.text.documents import sentences_of
from dempt_jax.text.glossary import Glossary
from dempt_jax.text.languages import UNSPACED, bare_language, is_spaced

_BY_SENTENCE = {"bleu": "BLEU", "chrf": "chrF", "comet": "COMET", "blonde": "BlonDe"}
#: Each metric's name in flags and JSON, and its heading in tables.
METRICS = {
    **_BY_SENTENCE,
    **{f"d-{name}": f"d-{heading}" for name, heading in _BY_SENTENCE.items()},
    "ltcr": "LTCR",
    "accuracy": "Accuracy",
}

_FEW = 10  # With fewer segments than this, the bootstrap gets a warning.


@dataclass(frozen=True)
class Comparison:
    """The metrics by which systems are compared, and their settings."""

    metrics: Sequence[str]
    target_lang: str | None = None
    bootstrap: Bootstrap = field(default_factory=Bootstrap)
    comet: Comet = field(default_factory=Comet)
    glossary: Glossary | None = None

    def check(self, has_source: bool, has_reference: bool = True) -> None:
        """Refuses a metric that cannot run, before any time is spent on the others."""
        for name in (name.removeprefix("d-") for name in self.metrics):
            if name not in ("comet", "accuracy") and not has_reference:
                raise DemptError(f"{METRICS[name]} needs --reference.")
            if name in ("comet", "ltcr") and not has_source:
                raise DemptError(f"{METRICS[name]} needs --source.")
            if name == "blonde" and bare_language(self.target_lang or "en") != "en":
                raise DemptError(f"BlonDe scores only English, not {self.target_lang}.")
            if name in TOOLS:
                find_tool(name)
            elif name == "bleu":
                make_metric(name, self.target_lang)

    def run(self, texts: ComparedTexts, names: Sequence[str]) -> dict[str, Any]:
        """Returns scores, intervals and p-values, in the form that `evaluate --json` prints."""
        systems: list[dict[str, Any]] = [
            {"name": name, "scores": {}, "p_values": {}, "intervals": {}} for name in names
        ]
        for system, hypothesis in zip(systems[1:], texts.hypotheses[1:], strict=True):
            system["identical"] = hypothesis == texts.hypotheses[0]
        self._require_language(texts)
        if "accuracy" in self.metrics and not texts.answer_keys:
            raise DemptError(
                "Accuracy needs JSON Lines whose rows have a context, a source and expected words. "
                "Name such a file in --reference."
            )
        signatures = {}
        for metric in self.metrics:
            if metric == "accuracy":
                signatures[metric] = METHOD
                _add_accuracy(systems, texts)
                continue
            measured = self._measure(metric, texts)
            signatures[metric], samples = measured.signature, self.bootstrap.resampled(measured)
            if (count := len(measured.statistics[0])) < _FEW and self.bootstrap.resamples:
                log.warning(f"{METRICS[metric]} has {count} segment(s): too few to test a gap.")
            for number, (system, score) in enumerate(zip(systems, measured.scores, strict=True)):
                system["scores"][metric] = score
                if measured.coverage:
                    heading = f"{METRICS[metric]} coverage, %"
                    system.setdefault("more", {})[heading] = measured.coverage[number]
                if samples:
                    system["intervals"][metric] = interval(samples[number])
                if samples and number:
                    gap = score - measured.scores[0]
                    system["p_values"][metric] = p_value(gap, samples[number], samples[0])
        return {"systems": systems, "signatures": signatures, "bootstrap": vars(self.bootstrap)}

    def _require_language(self, texts: ComparedTexts) -> None:
        """Refuses to cut text into words at its spaces, for BLEU, if its script has none."""
        if self.target_lang or not {"bleu", "d-bleu"} & {*self.metrics}:
            return
        reference = "".join(sentences_of(texts.references[0]))
        if len(re.findall(f"[{UNSPACED}]", reference)) > len(reference) / 4:
            raise DemptError(
                "The reference has no spaces between its words, as in Chinese, Japanese or Thai. "
                "BLEU needs --target-lang for those."
            )

    def _measure(self, metric: str, texts: ComparedTexts) -> Measured:
        if metric == "ltcr":
            return measure_consistency(texts, self.glossary)
        name, joiner = metric.removeprefix("d-"), " " * is_spaced(self.target_lang or "")
        segments = texts.sentences() if name == metric else texts.documents(joiner)
        if name == "blonde":
            return measure_blonde(segments)
        if name == "comet":
            return self.comet.measure(segments)
        return measure_surface(make_metric(name, self.target_lang), segments)


def _add_accuracy(systems: Sequence[dict[str, Any]], texts: ComparedTexts) -> None:
    """Adds each system's accuracy, and a column for each kind of row if there are several."""
    summaries = compare_by_keys(texts.answer_keys, texts.hypotheses)
    if left_out := summaries[0]["left_out"]:
        rows = len(texts.answer_keys)
        log.warning(f"Accuracy leaves out {left_out} of {rows} rows, which have no 'expected'.")
    for system, summary in zip(systems, summaries, strict=True):
        system["accuracy"], kinds = summary, summary["breakdowns"]["kind"]
        columns = {f"Accuracy, {kind}": own for kind, own in kinds.items() if len(kinds) > 1}
        for name, result in {"accuracy": summary, **columns}.items():
            system["scores"][name] = result["accuracy"]
            system["intervals"][name] = result["interval"]
            system["p_values"] |= {name: result["p_value"]} if "p_value" in result else {}
        if "mended" in summary:
            changes = {"Mended": summary["mended"], "Broken": summary["broken"]}
            system["more"] = system.get("more", {}) | changes
