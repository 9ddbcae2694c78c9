"""How a model uses its context, measured on given translations."""

import functools
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from dempt_jax.artifacts.model import Model
from dempt_jax.config.schema import Options
from dempt_jax.decoding.scoring import (
    LONGEST_SCORED,
    SentenceScore,
    checked_examples,
    score_documents,
)
from dempt_jax.errors import DemptError
from dempt_jax.evaluation.attention import attention_statistics
from dempt_jax.progress import Advance, progress_bar
from dempt_jax.text.documents import Document
from dempt_jax.text.tokenizer import Tokenizer

log = logging.getLogger(__name__)

_NONE = Options(context="none")


@dataclass
class Analyses:
    """Each public method gives what `analyze --json` prints under its name."""

    model: Model
    sources: Sequence[Document]
    targets: Sequence[Document]
    #: Numbers of earlier sentences.
    sizes: Sequence[int]
    #: Translates the sources with a model and returns its BLEU, if that is wanted.
    bleu: Callable[[Model, Advance], float] | None = None
    _scored: dict[Options, list[SentenceScore]] = field(default_factory=dict)
    _bleus: dict[Options, float] = field(default_factory=dict)

    def run(self, names: Sequence[str], strict: bool) -> dict[str, Any]:
        """Unless `strict`, those that do not suit the model or the text are left out."""
        methods: Mapping[str, Callable[[], Any]] = {
            "attention": self.attention,
            "window": self.window,
            "random": self.random,
            "cxmi": self.cxmi,
        }
        results = {}
        for name in names:
            try:
                if name != "attention" and self.model.settings.context.empty:
                    raise DemptError("The model reads no context.")
                results[name] = methods[name]()
            except DemptError as error:
                if strict:
                    raise DemptError(f"Cannot analyse {name}: {error}") from error
                log.info(f"Leaving out {name}: {error}")
        return results

    def attention(self) -> dict[str, dict[str, float]]:
        examples = checked_examples(self.model, self.sources, self.targets)
        with self._bar("Attention") as bar:
            return attention_statistics(self.model, examples, bar)

    def window(self) -> list[dict[str, float]]:
        """The budget of tokens is lifted, so that only the number of sentences counts."""
        ways = [
            Options(context_sentences=n, context_tokens=LONGEST_SCORED // 2) for n in self.sizes
        ]
        return [
            {"sentences": n, **self._quality(options if n else _NONE)}
            for n, options in zip(self.sizes, ways, strict=True)
        ]

    def random(self) -> dict[str, dict[str, float]]:
        drawn = self._quality(Options(context="random"))
        true = Options(context="source") if self.model.settings.context.origin == "random" else None
        return {
            "true": self._quality(true or Options()),
            "random": drawn,
            "none": self._quality(_NONE),
        }

    def cxmi(self) -> dict[str, Any]:
        sentences, total, count = [], 0.0, 0
        for seeing, blind in zip(self._scores(Options()), self._scores(_NONE), strict=True):
            length = min(seeing.tokens, blind.tokens)  # Cues may open a window's first sentence.
            pairs = zip(*(s.token_logprobs[-length:] for s in (seeing, blind)), strict=True)
            gains = [a - b for a, b in pairs]
            total, count = total + sum(gains), count + length
            words = [*_spelt(self.model.tokenizer, blind.label_ids[-length:], gains)]
            sentences.append(
                {"document": blind.document, "sentence": blind.sentence, "tokens": words}
            )
        return {"mean": total / count, "sentences": sentences}

    def _quality(self, options: Options) -> dict[str, float]:
        scores = self._scores(options)
        quality = {"loss": -sum(s.logprob for s in scores) / sum(s.tokens for s in scores)}
        if self.bleu:
            if options not in self._bleus:
                with self._bar("Translating") as bar:
                    self._bleus[options] = self.bleu(self.model.with_options(options), bar)
            quality["bleu"] = self._bleus[options]
        return quality

    def _scores(self, options: Options) -> list[SentenceScore]:
        if options not in self._scored:
            with self._bar("Scoring") as bar:
                model = self.model.with_options(options)
                self._scored[options] = score_documents(model, self.sources, self.targets, bar)
        return self._scored[options]

    @property
    def _bar(self) -> Callable[[str], Any]:
        return functools.partial(progress_bar, total=sum(map(len, self.sources)), transient=True)


def _spelt(
    tokenizer: Tokenizer, labels: Sequence[int], gains: Sequence[float]
) -> Iterator[tuple[str, float]]:
    """Tokens that share a character are joined. The end token's text is empty."""
    done, gain = "", 0.0
    for n in range(1, len(labels)):
        text = tokenizer.decode([t for t in labels[:n] if t not in tokenizer.control])
        gain += gains[n - 1]
        if len(text) > len(done) and not (text.endswith("\ufffd") and n + 1 < len(labels)):
            yield text[len(done) :], round(gain, 4)
            done, gain = text, 0.0
    yield "", round(gain + gains[-1], 4)
