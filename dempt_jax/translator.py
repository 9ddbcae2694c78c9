"""Translation and scoring for Python programs."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any, overload

from dempt_jax.artifacts.folder import load_model
from dempt_jax.artifacts.model import Model
from dempt_jax.artifacts.prompting import prompted_model
from dempt_jax.artifacts.settings import locate_model, model_files
from dempt_jax.config.fast import FAST_SEARCH
from dempt_jax.config.parsing import build
from dempt_jax.config.schema import (
    BackboneConfig,
    DecodeConfig,
    FileOptions,
    MeshConfig,
    Options,
)
from dempt_jax.decoding.engine import Engine
from dempt_jax.decoding.scoring import SentenceScore, score_documents
from dempt_jax.errors import DemptError
from dempt_jax.files import as_path
from dempt_jax.formats.common.pieces import Side
from dempt_jax.formats.glossary_file import read_glossary
from dempt_jax.formats.input_file import paths_read
from dempt_jax.formats.prose import is_prose
from dempt_jax.reporting import ignore
from dempt_jax.text.documents import Document, align, require_unicode, sentences_of
from dempt_jax.text.glossary import Glossary
from dempt_jax.text.shots import draw_shots
from dempt_jax.translation.document_translator import DocumentTranslator
from dempt_jax.translation.file_job import FileJob
from dempt_jax.translation.memory import Memory
from dempt_jax.translation.pipeline import translate_job, translate_string
from dempt_jax.translation.records import FlagSummary, Record, translated

Documents = Iterable[Document | list[str] | tuple[str, ...]]
#: A sentence, the sentences of one document, or several documents.
Text = str | Document | Sequence[str] | Documents
#: The name of one file, or of several.
Files = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
#: Terms with their translations, or the name of a file of them.
Terms = Mapping[str, str] | str | os.PathLike[str]


class Translator:
    """A model with its backbone. Get one from `Translator.load` or `Translator.prompted`."""

    def __init__(self, model: Model, files: Sequence[Path] = ()) -> None:
        self._model, self._files = model.merged(), files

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
        `float32`, `bfloat16`, `int8`, `int4`, or `auto`: the first on a CPU, else the second.
        `mesh` gives sizes such as `{"tensor": 4}`, for a backbone that one device cannot hold.
        """
        dtype, sizes = _placement(dtype, mesh)
        folder = locate_model(path)
        return cls(load_model(folder, backbone, dtype, sizes), model_files(folder))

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
        template: str | os.PathLike[str] = "plain",
    ) -> "Translator":
        """Prompts an untrained backbone with `shots` (by default 2) of the translated `examples`.

        `context` is `none`, `source` for the earlier sentences, `target` for those with their
        translations, or `random`. `dtype` and `mesh` are as in `load`. `template` is `plain`,
        `paragraph` (for target context), `chat`, `auto` (`chat` if the backbone has a chat
        template), or a message with `{source}` in it, as a text or a file.
        """
        options = build(Options, {"context": context, "seed": seed})
        name, languages = os.fspath(backbone), (source_lang, target_lang)
        chosen = draw_shots(examples, shots, seed)
        dtype, sizes = _placement(dtype, mesh)
        return cls(
            prompted_model(name, languages, chosen, options, dtype, sizes, os.fspath(template))
        )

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
        memory: Files | None = None,
        progress: Callable[[int], None] = ignore,
        **options: Any,
    ) -> Any:
        """Translates a string, one document's sentences, or documents, keeping their form.

        A string is a sentence or running prose, unless `format` is another, such as `markdown`.
        `glossary` maps terms to their translations, or names a file of them. `memory` names a
        parallel corpus of earlier translations, as one file or two. `options` are `beam`,
        `batch_size`, `length_penalty`, `length_ratio` and `length_margin`, and those of `score`;
        the model folder holds their defaults. `fast=True` makes the safe approximations, which
        `prune`, `shortlist` and `int8_inputs` set one by one. `samples`, `temperature`, `nbest`
        and `mbr` choose among candidates. `raw=True` gives what the model writes, with nothing
        protected or searched again. `progress` is told how many more sentences are done.
        """
        return self._translate(text, format, glossary, memory, progress, options)[0]

    def records(
        self,
        text: Text,
        *,
        format: str | None = None,
        glossary: Terms | None = None,
        memory: Files | None = None,
        progress: Callable[[int], None] = ignore,
        **options: Any,
    ) -> list[Record]:
        """Translates as `translate` does, and returns a record for each sentence, in order.

        A record has the translation's confidence and the checks that it failed. With `nbest`,
        `samples` or `mbr` among the `options`, it also has the candidates.
        """
        return self._translate(text, format, glossary, memory, progress, options)[1]

    def warm_up(self, sentences: int = 1, **options: Any) -> None:
        """Compiles now what `translate` needs for up to `sentences` at once, with these `options`.

        The text in each pair of tags counts as a sentence, as it is also translated alone.
        Later calls then wait for no compilation, unless they have a sentence of over 128 tokens,
        or one whose glossary terms and placeholders are many or long.
        """
        if not isinstance(sentences, int) or sentences < 1:
            raise DemptError(f"sentences is {sentences!r}; it must be a whole number, at least 1.")
        Engine(*self._configured(options)).warm_up(sentences)

    def translate_file(
        self,
        source: str | os.PathLike[str],
        output: str | os.PathLike[str],
        *,
        glossary: Terms | None = None,
        memory: Files | None = None,
        document_ids: str | os.PathLike[str] | None = None,
        report: str | os.PathLike[str] | None = None,
        retranslate: bool = False,
        overwrite: bool = False,
        include: Sequence[str] = (),
        progress: Callable[[int], None] = ignore,
        **options: Any,
    ) -> None:
        """Translates a file or folder of any format, as `dempt decode` does. A stopped job resumes.

        `options` are those of `translate`, and `format`, `encoding`, `blank_lines` and
        `document_column`. The file `report` gets each sentence's record as a JSON line. A unit of
        XLIFF, PO or TMX that has a translation keeps it, unless `retranslate`. `overwrite`
        replaces files that are otherwise protected, and `include` has patterns for the hidden or
        git-ignored files of a folder that are wanted.
        """
        reading = {f.name: options.pop(f.name, None) for f in fields(FileOptions)}
        model, config = self._configured(options)
        ids = os.fspath(document_ids) if document_ids else None
        side = replace(_side(model, reading), document_ids=ids, retranslate=retranslate)
        terms = os.fspath(glossary) if isinstance(glossary, str | os.PathLike) else None
        others = [*paths_read(terms, *_names(memory)), *self._files]
        report_file = as_path(report) if report else None
        patterns = [include] if isinstance(include, str) else include
        job = FileJob.plan(
            os.fspath(source), as_path(output), side, others, report_file, overwrite, patterns
        )
        job.report()
        translate_job(
            job, model, config, _glossary(model, glossary), progress, _memory(model, memory)
        )

    def score(
        self,
        source: Text,
        target: Text,
        *,
        progress: Callable[[int], None] = ignore,
        **options: Any,
    ) -> list[SentenceScore]:
        """Returns the log-probability of each target sentence, given its source and context.

        `options` are `source_lang`, `target_lang`, `context`, `context_tokens`,
        `context_sentences`, `context_policy`, `lambda_context`, `lambda_source` and `seed`.
        """
        model = self._model.with_options(build(Options, options))
        sides = _as_documents(source)[0], _as_documents(target)[0]
        sources, targets = align(*sides, "the source", "the target")
        return score_documents(model, sources, targets, progress)

    def _translate(
        self,
        text: Text,
        format: str | None,
        glossary: Terms | None,
        memory: Files | None,
        progress: Callable[[int], None],
        options: Mapping[str, Any],
    ) -> tuple[Any, list[Record]]:
        """Returns the translation in the form of `text`, and the record of each sentence."""
        model, config = self._configured(options)
        translator = DocumentTranslator(
            model, config, _glossary(model, glossary), progress, memory=_memory(model, memory)
        )
        side = _side(model, {"format": format or "text"})
        if format and not isinstance(text, str):
            raise DemptError("format is for a string. Lists already hold sentences.")
        documents, restore = _as_documents(text)
        for sentence in sentences_of(documents):
            require_unicode(sentence)
        if isinstance(text, str) and (format or is_prose(text, side.lang)):
            result, records = translate_string(text, side, translator)
        else:
            grouped = translator.records(documents)
            result = restore([*map(translated, documents, grouped)])
            records = [record for own in grouped for record in own]
        translator.report()
        summary = FlagSummary()
        summary.add(records)
        summary.warn("`Translator.records` gives each one's flags.")
        return result, records

    def _configured(self, options: Mapping[str, Any]) -> tuple[Model, DecodeConfig]:
        """Applies the options of `score` to the model, and the others to its search."""
        given = {name: value for name, value in options.items() if value is not None}
        if not isinstance(fast := given.pop("fast", False), bool):
            raise DemptError(f"fast is {fast!r}; it must be True or False.")
        given = (FAST_SEARCH if fast else {}) | given
        general = {f.name: given.pop(f.name) for f in fields(Options) if f.name in given}
        model = self._model.with_options(build(Options, general))
        return model, build(DecodeConfig, asdict(model.settings.decode) | given)


def _glossary(model: Model, terms: Terms | None) -> Glossary | None:
    if isinstance(terms, Mapping):
        return Glossary.of(terms)
    return None if terms is None else read_glossary(os.fspath(terms), _side(model, {}))


def _memory(model: Model, files: Files | None) -> Memory | None:
    return None if files is None else Memory.open(_names(files), _side(model, {}))


def _names(files: Files | None) -> list[str]:
    if isinstance(files, str | os.PathLike):
        return [os.fspath(files)]
    return [os.fspath(file) for file in files or ()]


def _placement(dtype: str, mesh: Mapping[str, int] | None) -> tuple[str, MeshConfig]:
    return build(BackboneConfig, {"dtype": dtype}).dtype, build(MeshConfig, mesh or {})


def _side(model: Model, reading: Mapping[str, Any]) -> Side:
    languages = model.settings.source_lang, model.settings.target_lang
    return Side("source", *languages, build(FileOptions, reading))


def _as_documents(text: Text) -> tuple[list[Document], Callable[[list[Document]], Any]]:
    """Returns the documents, and a function that puts their translations in the form of `text`."""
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
