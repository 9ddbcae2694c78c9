"""Translation and scoring for Python programs."""

import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, fields, replace
from typing import Any, overload

import jax

from dempt_jax.config.location import locate_model
from dempt_jax.config.parsing import build
from dempt_jax.config.schema import (
    BackboneConfig,
    ContextConfig,
    DecodeConfig,
    FileOptions,
    MeshConfig,
    Options,
)
from dempt_jax.corpus.documents import Document, align
from dempt_jax.corpus.formats import text as formats
from dempt_jax.corpus.formats.pieces import Side
from dempt_jax.corpus.formats.prose import is_prose
from dempt_jax.corpus.glossary import Glossary
from dempt_jax.errors import DemptError
from dempt_jax.files import as_path
from dempt_jax.inference.folder import load_model
from dempt_jax.inference.model import Model
from dempt_jax.inference.options import adjusted
from dempt_jax.inference.prompting import draw_shots, prompted_model
from dempt_jax.inference.resuming import Batches, weights_digest
from dempt_jax.inference.scoring import SentenceScore
from dempt_jax.inference.spreading import Progress, score_everywhere
from dempt_jax.jobs.batching import BATCH, Item, translated
from dempt_jax.jobs.job import Job
from dempt_jax.jobs.journal import journal_for
from dempt_jax.parallel import hosts

Documents = Iterable[Document | list[str] | tuple[str, ...]]
#: A sentence, the sentences of one document, or several documents.
Text = str | Document | Sequence[str] | Documents
#: Terms with their translations, or the name of a file of them.
Terms = Mapping[str, str] | str | os.PathLike[str]


class Translator:
    """A model with its backbone. Get one from `Translator.load` or `Translator.prompted`."""

    def __init__(self, model: Model, context: str | None = None) -> None:
        self._model, self._context = model.merged(), context
        self._adapter = model.adapter  # Merging may leave none to tell the model by.

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        *,
        backbone: str | None = None,
        dtype: str = "auto",
        mesh: Mapping[str, int] | None = None,
    ) -> "Translator":
        """Opens a model folder, a work folder that holds one, or a Hugging Face repo id.

        `backbone` names the folder or id where the backbone is now, if it has moved. `dtype` is
        `float32`, `bfloat16`, `int8`, or `auto`: the first on a CPU, the second on an accelerator.
        `mesh` gives sizes such as `{"tensor": 4}`, for a backbone that one device cannot hold.
        """
        return cls(load_model(locate_model(path), backbone, *_placement(dtype, mesh)))

    @classmethod
    def prompted(
        cls,
        backbone: str | os.PathLike[str],
        source_lang: str,
        target_lang: str,
        *,
        examples: Iterable[tuple[str, str]] = (),
        shots: int | None = None,
        seed: int = 0,
        context: str = "none",
        dtype: str = "auto",
        mesh: Mapping[str, int] | None = None,
    ) -> "Translator":
        """An untrained backbone, shown `shots` (by default 2) of the translated `examples`.

        `context` is `none`, `source` for the earlier sentences, `target` for those with their
        translations, or `random`. `dtype` and `mesh` are as in `load`.
        """
        options = build(Options, {"context": context, "seed": seed})
        chosen, kind = draw_shots(examples, shots, seed), ContextConfig(target=context == "target")
        languages = source_lang, target_lang
        model = prompted_model(
            os.fspath(backbone), languages, chosen, kind, *_placement(dtype, mesh)
        )
        return cls(replace(model, settings=replace(model.settings, seed=seed)), options.context)

    @overload
    def translate(self, text: str, **options: Any) -> str: ...
    @overload
    def translate(self, text: Document, **options: Any) -> Document: ...
    @overload
    def translate(self, text: Sequence[Document], **options: Any) -> list[Document]: ...
    @overload
    def translate(self, text: Sequence[str], **options: Any) -> list[str]: ...
    @overload
    def translate(self, text: Documents, **options: Any) -> list[list[str]]: ...

    def translate(
        self,
        text: Text,
        *,
        format: str | None = None,
        glossary: Terms | None = None,
        progress: Progress = lambda _: None,
        **options: Any,
    ) -> Any:
        """Translates a string, one document's sentences, or documents, keeping their form.

        A string is a sentence or running prose, unless `format` is another, such as `markdown`.
        `glossary` maps terms to their translations, or names a file of them. `options` are `beam`,
        `batch_size`, `length_penalty`, `length_ratio` and `length_margin`, and those of `score`;
        the model folder holds their defaults. `progress` is told how many more sentences are done.
        """
        model, config = self._prepared(options, glossary)
        batches, side = Batches(model, config, progress), _side(model, {"format": format or "text"})
        if format and not isinstance(text, str):
            raise DemptError("format is for a string. Lists already hold sentences.")
        if isinstance(text, str) and (format or is_prose(text, side.lang)):
            pieces = formats.Text("the text", side, text.replace("\0", "").encode()).pieces()
            results = translated((Item(0, piece) for piece in pieces), batches, math.inf)
            result = "".join(item.piece.render(own) for item, own in results)
        else:
            documents, restore = _as_documents(text)
            result = restore(batches(documents))
        batches.report()
        return result

    def translate_file(
        self,
        source: str | os.PathLike[str],
        output: str | os.PathLike[str],
        *,
        glossary: Terms | None = None,
        document_ids: str | os.PathLike[str] | None = None,
        progress: Progress = lambda _: None,
        **options: Any,
    ) -> None:
        """As the `decode` command: a file or folder of any format, whole, and resumably.

        `options` are those of `translate`, and `format`, `encoding`, `blank_lines` and
        `document_column`.
        """
        reading = {f.name: options.pop(f.name, None) for f in fields(FileOptions)}
        side = _side(self._prepared(options, None)[0], reading)
        side = replace(side, document_ids=os.fspath(document_ids) if document_ids else None)
        others = [os.fspath(glossary)] if isinstance(glossary, str | os.PathLike) else []
        job = Job.plan(os.fspath(source), as_path(output), side, others)
        self._run(job, glossary, progress, options)

    def _run(
        self,
        job: Job,
        glossary: Terms | Glossary | None,
        progress: Progress,
        options: Mapping[str, Any],
    ) -> None:
        model, config = self._prepared(options, glossary)
        weights, leader = weights_digest(replace(model, adapter=self._adapter)), hosts.is_leader()
        size = (
            math.inf if model.settings.context.origin == "random" else BATCH * jax.process_count()
        )
        with journal_for(job.output if leader else None) as journal:
            batches = Batches(model, config, progress, journal, weights)
            job.run(batches, size, writes=leader)
        batches.report()

    def score(
        self, source: Text, target: Text, *, progress: Progress = lambda _: None, **options: Any
    ) -> list[SentenceScore]:
        """The log-probability of each target sentence, given its source and context, in order.

        `options` are `source_lang`, `target_lang`, `context`, `context_tokens`,
        `context_sentences`, `lambda_context`, `lambda_source` and `seed`.
        """
        model = self._adjusted(options)
        sides = _as_documents(source)[0], _as_documents(target)[0]
        return score_everywhere(model, *align(*sides, "the source", "the target"), progress)

    def _prepared(
        self, options: Mapping[str, Any], glossary: Terms | Glossary | None
    ) -> tuple[Model, DecodeConfig]:
        given = {name: value for name, value in options.items() if value is not None}
        general = {f.name: given.pop(f.name) for f in fields(Options) if f.name in given}
        model = self._adjusted(general)
        if isinstance(glossary, Mapping):
            glossary = Glossary.of(glossary)
        elif isinstance(glossary, str | os.PathLike):
            glossary = Glossary.read(os.fspath(glossary), _side(model, {}))
        config = build(DecodeConfig, asdict(model.settings.decode) | given)
        return replace(model, glossary=glossary), config

    def _adjusted(self, given: Mapping[str, Any]) -> Model:
        options = build(Options, given)
        has_budget = options.context_tokens or options.context_sentences
        if not options.context and not (has_budget and self._context == "none"):
            options = build(Options, {**given, "context": self._context})
        return replace(self._model, settings=adjusted(self._model.settings, options))


def _side(model: Model, reading: Mapping[str, Any]) -> Side:
    languages = model.settings.source_lang, model.settings.target_lang
    return Side("source", *languages, build(FileOptions, reading))


def _placement(dtype: str, mesh: Mapping[str, int] | None) -> tuple[str, MeshConfig]:
    return build(BackboneConfig, {"dtype": dtype}).dtype, build(MeshConfig, mesh or {})


def _as_documents(text: Text) -> tuple[list[Document], Callable[[list[Document]], Any]]:
    """The documents, and a function that puts their translations in the form of `text`."""
    if isinstance(text, str):
        return [Document([text])], lambda results: results[0][0]
    if isinstance(text, Document):
        return [text], lambda results: results[0]
    items: list[Any] = list(text)
    if items and all(isinstance(item, str) for item in items):
        return [Document(items)], lambda results: list(results[0])
    return [item if isinstance(item, Document) else Document(item) for item in items], (
        lambda results: [
            result if isinstance(item, Document) else list(result)
            for item, result in zip(items, results, strict=True)
        ]
    )
