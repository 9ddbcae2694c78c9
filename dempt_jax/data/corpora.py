"""Reads the corpora of a training run, and turns them into examples."""

from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Bool

from dempt_jax.config.schema import CorpusConfig, DataConfig, ParallelFiles
from dempt_jax.data.builder import ExampleBuilder
from dempt_jax.data.examples import Examples
from dempt_jax.data.store import StoredText
from dempt_jax.errors import DemptError
from dempt_jax.formats.common.pieces import Side
from dempt_jax.formats.corpus import open_pair
from dempt_jax.formats.outlines import align_outlines
from dempt_jax.reporting import log
from dempt_jax.text.tokenizer import Tokenizer

PerPair = Bool[np.ndarray, " pairs"]


@dataclass(frozen=True)
class StoredPair:
    """The aligned source and target of a split. `name` is its config key, such as `data.train`."""

    name: str
    source: StoredText
    target: StoredText

    @classmethod
    def read(cls, name: str, files: ParallelFiles, side: Side | None = None) -> "StoredPair":
        """Opens both sides and aligns them. Errors name the config key to correct."""
        advice = f"Set both {name}.source and {name}.target to files."
        if not files.source:
            raise DemptError(advice)
        try:
            side = replace(side or Side(), document_ids=files.document_ids)
            texts = open_pair(files.source, files.target, side)
            pair = cls(name, *map(StoredText, texts))
            outlines = pair.source.outline, pair.target.outline
            pair.source.selection, pair.target.selection = align_outlines(texts, outlines)
        except DemptError as error:
            raise DemptError(str(error) if files.target else f"{error} {advice}") from error
        if pair.source.outline.blank.all():
            raise DemptError(f"{files.source} has no sentences. Check {name}.source.")
        return pair

    def digests(self) -> dict[str, str]:
        """Returns a hash of each side's text by config key, which does not depend on its path."""
        sides = {"source": self.source, "target": self.target}
        return {f"{self.name}.{key}": f"text {side.digest[:12]}" for key, side in sides.items()}

    def examples(
        self,
        tokenizer: Tokenizer,
        builder: ExampleBuilder,
        max_tokens: int,
        first: int | None = None,
    ) -> Examples:
        """Returns the examples of all pairs, or of the `first` so many.

        A sentence with no translation is only context. Pairs with an empty source, or a side that
        is longer than `max_tokens`, are left out with a warning.
        """
        for_source, for_target = builder.framing.tokenizers(tokenizer)
        source, target = self.source.tokenised(for_source), self.target.tokenised(for_target)
        lengths = np.diff([source.offsets, target.offsets])
        unusable = (lengths[0] == 0) | (lengths > max_tokens).any(0)
        untranslated = ~unusable & (lengths[1] == 0)
        numbers = np.flatnonzero(~(unusable | untranslated)[:first])
        self._report(unusable[:first], untranslated[:first], max_tokens)
        if self.source.text.has_examples:
            earlier = self.source.tokenised_contexts("sources", for_source)
            translations = self.source.tokenised_contexts("translations", for_target)
            places = earlier.places_in(source)
            numbers += np.searchsorted(places, numbers, "right")
            overlong = (np.diff([earlier.offsets, translations.offsets]) > max_tokens).any(0)
            unusable = np.insert(unusable, places, overlong)
            source, target = source.after(earlier), target.after(translations)
        return builder.examples(source, target, numbers, unusable)

    def _report(self, unusable: PerPair, untranslated: PerPair, max_tokens: int) -> None:
        """Says how many pairs give no example, and raises if none gives one."""
        too_long = f"longer than data.max_tokens ({max_tokens})"
        if (unusable | untranslated).all():
            raise DemptError(f"Every pair of {self.name} has a side that is empty or {too_long}.")
        if count := np.count_nonzero(unusable):
            log.warning(
                f"Left out {count} of {len(unusable)} pairs of {self.name}: an empty source, or a "
                f"side that is {too_long}."
            )
        if count := np.count_nonzero(untranslated):
            log.info(
                f"{count} sentence(s) of {self.name} have no translation, and are only context."
            )


@dataclass(frozen=True)
class Corpus:
    """A corpus's training and validation data. `name` is its key in `data.corpora`, or `main`."""

    name: str
    languages: tuple[str, str]
    train: StoredPair
    valid: StoredPair | None
    sentences: int | None

    def digests(self) -> dict[str, str]:
        return self.train.digests() | (self.valid.digests() if self.valid else {})


def read_corpora(data: DataConfig) -> list[Corpus]:
    """Reads the main corpus in `data`, followed by those in `data.corpora`.

    The main corpus may be left unset if there are others.
    """

    def read(name: str, key: str, config: CorpusConfig) -> Corpus:
        source = config.source_lang or data.source_lang
        target = config.target_lang or data.target_lang
        if not source or not target:
            raise DemptError(
                f"Set {key}.source_lang and {key}.target_lang to codes such as fr and en."
            )
        side = Side(source_lang=source, target_lang=target, options=config.file_options(data))
        valid = None
        train = StoredPair.read(f"{key}.train", config.train, side)
        if config.valid != ParallelFiles():
            valid = StoredPair.read(f"{key}.valid", config.valid, side)
        return Corpus(name, (source, target), train, valid, config.sentences)

    has_main = not data.corpora or not data.train == data.valid == ParallelFiles()
    if has_main and "main" in data.corpora:
        raise DemptError(
            "data.corpora.main is the name of the corpus in data.train. Choose another."
        )
    if data.temperature != 1 and has_main + len(data.corpora) == 1:
        raise DemptError(f"data.temperature={data.temperature} needs several data.corpora.")
    main = [read("main", "data", data)] if has_main else []
    return main + [read(name, f"data.corpora.{name}", c) for name, c in data.corpora.items()]
