"""Loss and BLEU on the validation set."""

import contextlib
import itertools
import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

from sacrebleu.metrics.base import Metric

from dempt_jax.artifacts.model import Model
from dempt_jax.backends.local.backend import LocalBackend
from dempt_jax.config.schema import Config, Options
from dempt_jax.data.corpora import Corpus
from dempt_jax.data.examples import Example
from dempt_jax.decoding.scoring import SentenceScore, label_scores, score_documents
from dempt_jax.errors import DemptError
from dempt_jax.evaluation.context_gain import ContextGain, context_gain, true_and_random
from dempt_jax.evaluation.metrics import make_metric
from dempt_jax.reporting import Advance, log, progress_bar
from dempt_jax.systems import SYSTEMS
from dempt_jax.text.documents import Document, after_context, sentences_of
from dempt_jax.text.framing import Framing
from dempt_jax.text.tokenizer import Tokenizer
from dempt_jax.translation.brief import Brief
from dempt_jax.translation.document_translator import DocumentTranslator

_SHOWN = 6

#: The scores, and a few sentences as source, translation and reference.
Outcome = tuple[dict[str, float], list[list[str]]]


def describe_scores(scores: dict[str, float]) -> str:
    bleu = f", BLEU {scores['valid_bleu']:.1f}" if "valid_bleu" in scores else ""
    return f"validation loss {scores['valid_loss']:.3f}{bleu}"


@dataclass(frozen=True)
class _ValidationSet:
    """One corpus's validation documents, and their examples for the loss."""

    corpus: Corpus
    sources: list[Document]
    targets: list[Document]
    examples: Sequence[Example]
    #: `None` if BLEU is not wanted, so that nothing is translated.
    bleu: Metric | None

    def run(self, model: Model, advance: Advance) -> Outcome:
        """Measures the loss, and BLEU if it is wanted."""
        model = model.with_options(Options(*self.corpus.languages))
        earlier, current = [], []
        for example, logprobs in label_scores(model, self.examples, advance):
            earlier += logprobs[: example.earlier_labels]
            current += logprobs[example.earlier_labels :]
        metrics = {"valid_loss": -statistics.fmean(current)}
        if earlier:
            metrics["valid_context_loss"] = -statistics.fmean(earlier)
        if not self.bleu:
            return metrics, []
        backend = LocalBackend(model, search={"raw": True})
        translator = DocumentTranslator(backend, Brief(backend.languages), advance)
        documents = translator.translate(self.sources)
        triples = zip(*map(sentences_of, (self.sources, documents, self.targets)), strict=True)
        judged = [list(triple) for triple in triples if triple[-1]]
        _, hypotheses, references = zip(*judged, strict=True)
        metrics["valid_bleu"] = self.bleu.corpus_score(hypotheses, [references]).score
        return metrics, judged[:_SHOWN]


@dataclass(frozen=True)
class Validation:
    """The validation sets of a run's corpora. There may be none."""

    sets: list[_ValidationSet]

    @classmethod
    def of(
        cls,
        corpora: Sequence[Corpus],
        framings: Sequence[Framing],
        tokenizer: Tokenizer,
        config: Config,
    ) -> Self:
        """Reads and tokenises the validation files, so that bad ones are refused at once."""
        count, sets = config.train.valid_sentences, []
        for corpus, framing in zip(corpora, framings, strict=True):
            if files := corpus.valid:
                builder = SYSTEMS[config.system].example_builder(config, framing)
                sides = files.source.documents(), files.target.documents()
                sources, targets = (_first(side, count) for side in sides)
                if builder.context.origin == "random":  # Too few documents are refused at once.
                    builder.from_documents([[(0,) for s in after_context(d) if s] for d in sources])
                examples = list(files.examples(tokenizer, builder, config.data.max_tokens, count))
                bleu = make_metric("bleu", corpus.languages[1]) if config.train.valid_bleu else None
                sets.append(_ValidationSet(corpus, sources, targets, examples, bleu))
        if not sets:
            log.warning("There is no validation set (data.valid), so the latest model is kept.")
            if config.train.patience:
                log.warning("train.patience has no effect without a validation set.")
        return cls(sets)

    def run(self, model: Model, check: Callable[[], None]) -> Outcome:
        """Returns the mean scores over the sets, and each set's own if there are several.

        It calls `check` often, which may raise to break the validation off.
        """
        if not self.sets:
            return {}, []
        total = sum((1 + bool(s.bleu)) * sum(map(len, s.sources)) for s in self.sets)
        with _checking_bar("Validating", total, check) as advance:
            model = model.merged()
            scores, samples = zip(*(s.run(model, advance) for s in self.sets), strict=True)
        names = scores[0]
        metrics = {key: statistics.fmean(own[key] for own in scores if key in own) for key in names}
        for one, own in zip(self.sets, scores, strict=True) if len(scores) > 1 else ():
            metrics |= {f"{key}/{one.corpus.name}": value for key, value in own.items()}
        each = max(_SHOWN // len(samples), 1)
        return metrics, [triple for own in samples for triple in own[:each]]

    def context_gain(self, model: Model, check: Callable[[], None]) -> ContextGain | None:
        """Tests the true context against a random one over all the sets, if that is possible."""
        if not self.sets or model.settings.context.empty:
            return None
        model, total = model.merged(), 2 * sum(sum(map(len, s.sources)) for s in self.sets)

        def scores(options: Options, advance: Advance) -> list[SentenceScore]:
            result = []
            for s in self.sets:
                source, target = s.corpus.languages
                own = model.with_options(replace(options, source_lang=source, target_lang=target))
                scored = score_documents(own, s.sources, s.targets, advance)
                result += [x for x in scored if s.targets[x.document][x.sentence]]
            return result

        true, random = true_and_random(model)
        try:
            with _checking_bar("Testing the context", total, check) as advance:
                drawn = scores(random, advance)
                return context_gain(scores(true, advance), drawn)
        except DemptError as error:
            log.info(f"Whether context helps cannot be tested: {error}")
            return None


@contextlib.contextmanager
def _checking_bar(title: str, total: int, check: Callable[[], None]) -> Iterator[Advance]:
    """Shows a progress bar that calls `check` whenever it advances."""
    with progress_bar(title, total, transient=True) as bar:

        def advance(count: int) -> None:
            check()
            bar(count)

        yield advance


def _first(documents: list[Document], count: int | None) -> list[Document]:
    """Returns the first `count` sentences, still in their documents."""
    if count is None:
        return documents
    starts = itertools.accumulate(map(len, documents), initial=0)
    kept = [(d, count - start) for d, start in zip(documents, starts, strict=False)]
    return [replace(d, sentences=d.sentences[:n]) for d, n in kept if n > 0]
