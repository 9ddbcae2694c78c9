"""Measures how a model uses its context, on given translations."""

from collections.abc import Callable, Iterator, Sequence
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
from dempt_jax.evaluation.attention_statistics import attention_statistics
from dempt_jax.evaluation.context_gain import context_gain, true_and_random
from dempt_jax.reporting import Advance, Bar, log, progress_bar
from dempt_jax.text.documents import Document
from dempt_jax.text.tokenizer import Tokenizer

_NO_CONTEXT = Options(context="none")


@dataclass
class Analyses:
    """The analyses of one model on one corpus, which share their scores and translations.

    Each analysis is a method, and returns what `analyze --json` prints under that method's name.
    """

    model: Model
    sources: Sequence[Document]
    targets: Sequence[Document]
    #: The numbers of earlier sentences that `window` tries.
    sizes: Sequence[int]
    #: Translates the sources with a model and returns its BLEU, if that is wanted.
    bleu: Callable[[Model, Advance], float] | None = None
    _scored: dict[Options, list[SentenceScore]] = field(default_factory=dict)
    _bleus: dict[Options, float] = field(default_factory=dict)

    def run(self, names: Sequence[str], strict: bool) -> dict[str, Any]:
        """Runs the named analyses.

        One that does not suit the model or the text is an error if `strict`, and is otherwise
        skipped.
        """
        results = {}
        for name in names:
            try:
                if name != "attention" and self.model.settings.context.empty:
                    raise DemptError("The model reads no context.")
                results[name] = getattr(self, name)()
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
        """Measures quality for each number of earlier sentences, with the token budget lifted."""
        rows = []
        for n in self.sizes:
            options = Options(context_sentences=n, context_tokens=LONGEST_SCORED // 2)
            rows.append({"sentences": n, **self._quality(options if n else _NO_CONTEXT)})
        return rows

    def random(self) -> dict[str, dict[str, float]]:
        """Measures quality with the true context, with that of other documents, and with none."""
        true, random = true_and_random(self.model)
        drawn = self._quality(random)  # First, as this is the one that may be refused.
        return {"true": self._quality(true), "random": drawn, "none": self._quality(_NO_CONTEXT)}

    def gain(self) -> dict[str, Any]:
        """Tests how much likelier a reference is with its true context than with a random one."""
        true, random = true_and_random(self.model)
        drawn = self._scores(random)
        return context_gain(self._scores(true), drawn)._asdict()

    def cxmi(self) -> dict[str, Any]:
        """Returns the log-probability that context adds to each token, and the mean (CXMI)."""
        sentences, total, count = [], 0.0, 0
        for aware, plain in zip(self._scores(Options()), self._scores(_NO_CONTEXT), strict=True):
            # In a window, a prompt's cue may precede the first sentence's labels: align the ends.
            length = min(aware.tokens, plain.tokens)
            pairs = zip(aware.token_logprobs[-length:], plain.token_logprobs[-length:], strict=True)
            gains = [a - b for a, b in pairs]
            total, count = total + sum(gains), count + length
            words = [*_token_gains(self.model.tokenizer, plain.label_ids[-length:], gains)]
            place = {"document": plain.document, "sentence": plain.sentence}
            sentences.append(place | {"tokens": words})
        return {"mean": total / count, "sentences": sentences}

    def _quality(self, options: Options) -> dict[str, float]:
        """Returns the loss per token with these options, and BLEU if it is wanted."""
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

    def _bar(self, title: str) -> Bar:
        return progress_bar(title, sum(map(len, self.sources)), transient=True)


def _token_gains(
    tokenizer: Tokenizer, labels: Sequence[int], gains: Sequence[float]
) -> Iterator[tuple[str, float]]:
    """Yields each token's text with its gain.

    Tokens that share a character are joined, and their gains added. The end token's text is empty.
    """
    done, gain = "", 0.0
    for n in range(1, len(labels)):
        text = tokenizer.decode([t for t in labels[:n] if t not in tokenizer.control])
        gain += gains[n - 1]
        if len(text) > len(done) and not (text.endswith("\ufffd") and n + 1 < len(labels)):
            yield text[len(done) :], round(gain, 4)
            done, gain = text, 0.0
    yield "", round(gain + gains[-1], 4)
