"""Loss and BLEU on the validation set."""

import itertools
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from sacrebleu.metrics.base import Metric

from dempt_jax.artifacts.model import Model
from dempt_jax.config.schema import Config, Options
from dempt_jax.data.builder import ExampleBuilder
from dempt_jax.data.corpora import Corpus
from dempt_jax.data.examples import Example
from dempt_jax.decoding.scoring import label_scores
from dempt_jax.evaluation.metrics import corpus_score, make_metric
from dempt_jax.progress import progress_bar
from dempt_jax.text.documents import Document, sentences_of
from dempt_jax.text.tokenizer import Tokenizer
from dempt_jax.translation.documents import DocumentTranslator

_SHOWN = 6

#: The scores, and a few sentences as source, translation and reference.
Outcome = tuple[dict[str, float], list[list[str]]]


def describe_scores(scores: dict[str, float]) -> str:
    bleu = f", BLEU {scores['valid_bleu']:.1f}" if "valid_bleu" in scores else ""
    return f"validation loss {scores['valid_loss']:.3f}{bleu}"


@dataclass(frozen=True)
class _Set:
    corpus: Corpus
    sources: list[Document]
    targets: list[Document]
    examples: Sequence[Example]
    #: Without it, nothing is translated.
    bleu: Metric | None

    def run(self, model: Model, advance: Callable[[int], None]) -> Outcome:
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
        translator = DocumentTranslator(model, model.settings.decode, progress=advance)
        documents = translator.translate(self.sources)
        metrics["valid_bleu"] = corpus_score(self.bleu, documents, self.targets)
        triples = zip(*map(sentences_of, (self.sources, documents, self.targets)), strict=True)
        return metrics, [list(triple) for triple in triples][:_SHOWN]


@dataclass(frozen=True)
class Validation:
    sets: list[_Set]

    @classmethod
    def of(
        cls,
        corpora: Sequence[Corpus],
        builders: Sequence[ExampleBuilder],
        tokenizer: Tokenizer,
        config: Config,
    ) -> "Validation | None":
        count, sets = config.train.valid_sentences, []
        for corpus, builder in zip(corpora, builders, strict=True):
            if files := corpus.valid:
                sides = files.source.documents(), files.target.documents()
                sources, targets = (_first(side, count) for side in sides)
                if builder.context.origin == "random":  # Too few documents are refused at once.
                    builder.from_documents([[(0,) for s in d if s] for d in sources])
                examples = list(files.examples(tokenizer, builder, config.data.max_tokens, count))
                bleu = make_metric("bleu", corpus.languages[1]) if config.train.valid_bleu else None
                sets.append(_Set(corpus, sources, targets, examples, bleu))
        return cls(sets) if sets else None

    def run(self, model: Model, check: Callable[[], None]) -> Outcome:
        """Of several sets, each one's scores and the means. The frequent `check` may raise."""
        total = sum((1 + bool(s.bleu)) * sum(map(len, s.sources)) for s in self.sets)
        with progress_bar("Validating", total, transient=True) as bar:

            def advance(count: int) -> None:
                check()
                bar(count)

            model = model.merged()
            scores, samples = zip(*(s.run(model, advance) for s in self.sets), strict=True)
        metrics = {
            key: statistics.fmean(own[key] for own in scores if key in own) for key in scores[0]
        }
        for one, own in zip(self.sets, scores, strict=True) if len(scores) > 1 else ():
            metrics |= {f"{key}/{one.corpus.name}": value for key, value in own.items()}
        each = max(_SHOWN // len(samples), 1)
        return metrics, [triple for own in samples for triple in own[:each]]


def _first(documents: list[Document], count: int | None) -> list[Document]:
    """The first `count` sentences, still in their documents."""
    if count is None:
        return documents
    starts = itertools.accumulate(map(len, documents), initial=0)
    kept = [(d, count - start) for d, start in zip(documents, starts, strict=False)]
    return [replace(d, sentences=d.sentences[:n]) for d, n in kept if n > 0]
