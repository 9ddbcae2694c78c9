"""Translates documents: sentences go to the engine, and come back in their places."""

import collections
import math
import time
from collections.abc import Collection, Iterator, Sequence

from dempt_jax.artifacts.model import Model
from dempt_jax.config.schema import DecodeConfig
from dempt_jax.decoding.engine import Engine, Searcher
from dempt_jax.decoding.multihost import HostShare
from dempt_jax.errors import DemptError
from dempt_jax.parallel import hosts
from dempt_jax.reporting import Advance, ignore, log
from dempt_jax.text.documents import (
    Document,
    annotation_for,
    as_one_line,
    clean,
    kept_for,
    line_of,
    locate,
)
from dempt_jax.text.glossary import Glossary
from dempt_jax.text.languages import is_spaced
from dempt_jax.text.splitting import split_sentence
from dempt_jax.text.tokenizer import Tokens
from dempt_jax.translation.checks import Checks, lacks_verbatim
from dempt_jax.translation.clients import Output, make_client
from dempt_jax.translation.journal import Journal
from dempt_jax.translation.matching import Matcher
from dempt_jax.translation.protection import protected_records
from dempt_jax.translation.recall import with_memory
from dempt_jax.translation.records import (
    Candidate,
    Placed,
    Record,
    Result,
    in_order,
    translated,
    with_flags,
)

#: The most separate warnings of one kind.
_WARNINGS = 10


class DocumentTranslator:
    """Translates any number of batches of documents with one engine. Every host must do alike.

    It skips the documents that the `journal` has, and adds each one to it as soon as it is whole.
    """

    def __init__(
        self,
        model: Model,
        config: DecodeConfig,
        glossary: Glossary | None = None,
        progress: Advance = ignore,
        journal: Journal | None = None,
        memory: Matcher | None = None,
        engine: Searcher | None = None,
    ) -> None:
        """`engine` is one that others use too. By default the translator has its own."""
        if model.settings.context.target and model.settings.context.origin == "random":
            raise DemptError(
                "A model with target context can be scored with random context, but cannot "
                "translate with it."
            )
        self._model, self._glossary = model, glossary
        self._engine = engine or Engine(model, config)
        self._progress, self._journal, self._memory = progress, journal or Journal(None), memory
        self._checks = Checks(model.settings.source_lang, model.settings.target_lang, glossary)
        self._started, self._terms_found, self._terms_missing = time.perf_counter(), 0, 0

    def translate(self, documents: Sequence[Document]) -> list[Document]:
        """Returns the documents with each sentence translated. Empty sentences stay empty."""
        return [*map(translated, documents, self.records(documents))]

    def records(self, documents: Sequence[Document]) -> list[list[Record]]:
        """Translates the documents, and returns a record for each of their sentences."""
        records = in_order(documents, self.stream(documents))
        if self._glossary:
            self._count_terms(self._glossary, documents, records)
        return records

    def stream(self, documents: Sequence[Document]) -> Iterator[Placed]:
        """Yields the record of each of the documents' sentences, as soon as it is translated."""
        search = with_memory(self._memory, self._search)

        def protected(documents: Sequence[Document], progress: Advance) -> Iterator[Placed]:
            return protected_records(documents, search, self._checks, progress)

        # The memory may have a whole segment, or some of its sentences.
        translate = search if self._engine.config.raw else with_memory(self._memory, protected)
        for d, s, record in translate(documents, self._progress):
            verbatim = annotation_for(documents[d], s).verbatim
            if not kept_for(documents[d], s) and lacks_verbatim(record.translation, verbatim):
                record = with_flags(record, "placeholder")
            yield d, s, record

    def report(self) -> None:
        """Logs how well the glossary held, if there is one."""
        if self._glossary and isinstance(self._engine, Engine):
            guided, seconds = self._engine.guided, time.perf_counter() - self._started
            log.info(
                f"The glossary held for {self._terms_found - self._terms_missing} of "
                f"{self._terms_found} terms in the source. Searching {guided.submitted} "
                f"sentence(s) again took {guided.seconds:.1f} s of {seconds:.1f} s."
            )

    def _search(self, documents: Sequence[Document], progress: Advance) -> Iterator[Placed]:
        """Gives the model each sentence as it is, and checks what it writes."""
        keys = self._journal.keys(documents, self._model.settings.context.origin == "random")
        lines = hosts.gather([*map(self._journal.get, keys)])[0]
        if known := [found for found in lines if found is not None]:
            log.info(f"{len(known)} document(s) are translated already.")
            progress(sum(map(len, known)))
        for d, found in enumerate(lines):
            for s, result in enumerate(found or ()):
                yield d, s, self._record(documents[d], s, Result(*result))
        share = HostShare(
            self._model.mesh, documents, [d for d, x in enumerate(lines) if x is None]
        )
        own = self._translate_share(documents, share, keys, share.scaled(progress))
        from_others: dict[int, dict[int, Result]] = collections.defaultdict(dict)
        for d, s, sent in share.gather(own):
            result = Result(*sent)
            if d not in share.own:
                from_others[d][s] = result
            yield d, s, self._record(documents[d], s, result)
        for d, results in from_others.items():
            self._journal.put(keys[d], [results[s] for s in sorted(results)])

    def _translate_share(
        self,
        documents: Sequence[Document],
        share: HostShare,
        keys: Sequence[str],
        progress: Advance,
    ) -> Iterator[tuple[int, int, Result]]:
        """Yields each sentence of this host's documents as it ends, after its two numbers."""
        sources, owners = _split_documents(self._model, documents, share.own)
        sizes = collections.Counter((d, s) for d in share.own for s in owners[d])
        progress(sum(len(documents[d]) for d in share.own) - len(sizes))
        results = {
            d: {s: Result("") for s in range(len(documents[d])) if (d, s) not in sizes}
            for d in share.own
        }
        yield from ((d, s, empty) for d, own in results.items() for s, empty in own.items())

        outputs: dict[tuple[int, int], list[Output]] = collections.defaultdict(list)
        cut, alone = set(), set()
        known = {  # The first part of a sentence has all of its translation.
            (d, part): "" if part and owners[d][part - 1] == s else text
            for d in share.own
            for part, s in enumerate(owners[d])
            if (text := kept_for(documents[d], s))
        }
        client = make_client(self._engine, sources, self._checks, known, self._memory)
        for output in client.translate(share.own):
            d, s = place = output.document, owners[output.document][output.sentence]
            outputs[place].append(output)
            cut |= {place} if output.cut else set()
            alone |= {place} if output.alone else set()
            if len(outputs[place]) == sizes[place]:
                results[d][s] = self._joined(sorted(outputs.pop(place), key=lambda o: o.sentence))
                if len(results[d]) == len(documents[d]):
                    self._journal.put(keys[d], [results[d][n] for n in sorted(results[d])])
                progress(1)
                yield d, s, results[d][s]
        _warn(documents, cut, alone)

    def _joined(self, parts: Sequence[Output]) -> Result:
        """Joins the parts of a sentence. Its nth candidate is made of each part's nth."""
        joiner = " " if is_spaced(self._model.settings.target_lang) else ""
        candidates = [
            (as_one_line(joiner.join(part.text for part in nth)), sum(part.logprob for part in nth))
            for nth in zip(*([part, *part.others] for part in parts), strict=False)
        ]
        text, logprob = candidates[0]
        return Result(
            text,
            confidence=math.exp(min(logprob, 0.0) / sum(part.tokens for part in parts)),
            cut=any(part.cut for part in parts),
            candidates=candidates if self._engine.config.candidates else (),
        )

    def _record(self, document: Document, sentence: int, result: Result) -> Record:
        source, line = document[sentence], line_of(document, sentence)
        if kept := kept_for(document, sentence):
            return Record(
                file=document.file,
                line=line,
                source=source,
                translation=kept,
                origin="kept",
                confidence=1.0,
                flags=tuple(
                    self._checks.flags_of_kept(source, kept, annotation_for(document, sentence))
                ),
            )
        return Record(
            file=document.file,
            line=line,
            source=source,
            translation=result.text,
            origin="model" if source.strip() else "copied",
            confidence=result.confidence if source.strip() else 1.0,
            flags=tuple(self._checks.flags(clean(source), result.text, result.cut)),
            candidates=tuple(Candidate(*candidate) for candidate in result.candidates),
        )

    def _count_terms(
        self, glossary: Glossary, sources: Sequence[Document], results: Sequence[Sequence[Record]]
    ) -> None:
        for d, records in enumerate(results):
            for s, record in enumerate(records):
                missing = glossary.missing(clean(record.source), record.translation)
                if missing and self._terms_missing < _WARNINGS:
                    place = locate(sources, d, s)
                    log.warning(f"The translation of {place} lacks a glossary term.")
                self._terms_found += glossary.required(clean(record.source)).total()
                self._terms_missing += missing


def _split_documents(
    model: Model, documents: Sequence[Document], only: Collection[int]
) -> tuple[list[list[Tokens]], list[list[int]]]:
    """Tokenises documents, splitting overlong sentences. It also returns each part's sentence."""
    limit, (tokenizer, _) = model.settings.text.max_tokens, model.tokenizers
    sources: list[list[Tokens]] = [[] for _ in documents]
    owners: list[list[int]] = [[] for _ in documents]
    for d, document in enumerate(documents):
        for s, sentence in enumerate(document):
            parts = list(filter(None, split_sentence(clean(sentence), tokenizer, limit)))
            if len(parts) > 1 and d in only:
                log.warning(
                    f"The sentence at {locate(documents, d, s)} has over {limit} tokens, and is "
                    f"translated in {len(parts)} parts."
                )
            sources[d] += parts
            owners[d] += [s] * len(parts)
    return sources, owners


def _warn(
    documents: Sequence[Document], cut: set[tuple[int, int]], alone: set[tuple[int, int]]
) -> None:
    """Names the sentences that reached the length limit, and those that lost their context."""
    if alone:
        log.warning(
            f"For {len(alone)} sentence(s), first at {locate(documents, *min(alone))}, the "
            "window's translation did not line up. Each was translated again without context."
        )
    places = [locate(documents, *place) for place in sorted(cut)]
    for place in places[:_WARNINGS]:
        log.warning(f"The translation of {place} reached the length limit, and may be incomplete.")
    if rest := places[_WARNINGS:]:
        log.warning(f"So did {len(rest)} more: {'; '.join(rest).replace('; line', ',')}.")
