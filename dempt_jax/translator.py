"""Translation and scoring for Python programs."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

from dempt_jax.artifacts.settings import locate_model, model_files
from dempt_jax.backends.endpoint.settings import Endpoint
from dempt_jax.backends.interface import NO_STYLE, ModelBackend, Style, check_style
from dempt_jax.config.fast import FAST_SEARCH
from dempt_jax.config.parsing import build
from dempt_jax.config.schema import BackboneConfig, FileOptions, MeshConfig, Options
from dempt_jax.errors import DemptError
from dempt_jax.files import as_path
from dempt_jax.formats.common.pieces import Side
from dempt_jax.formats.glossary_file import read_glossary
from dempt_jax.formats.input_file import paths_read
from dempt_jax.formats.prose import is_prose
from dempt_jax.reporting import ignore
from dempt_jax.text.detection import detect_source
from dempt_jax.text.documents import Document, align, require_unicode, sentences_of
from dempt_jax.text.formality import Formality
from dempt_jax.text.glossary import Glossary
from dempt_jax.text.languages import standard_code
from dempt_jax.text.shots import draw_shots
from dempt_jax.translation.brief import Brief
from dempt_jax.translation.document_translator import DocumentTranslator
from dempt_jax.translation.file_job import FileJob
from dempt_jax.translation.memory import Memory
from dempt_jax.translation.pipeline import translate_job, translate_string
from dempt_jax.translation.records import FlagSummary, Record, translated
from dempt_jax.translation.source_language import language_of_input

if TYPE_CHECKING:  # Only a local model needs JAX, so its modules are imported where they are used.
    from dempt_jax.artifacts.model import Model
    from dempt_jax.backends.local.backend import LocalBackend
    from dempt_jax.decoding.scoring import SentenceScore

Documents = Iterable[Document | list[str] | tuple[str, ...]]
#: A sentence, the sentences of one document, or several documents.
Text = str | Document | Sequence[str] | Documents
#: The name of one file, or of several.
Files = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
#: Terms with their translations, or the name of a file of them.
Terms = Mapping[str, str] | str | os.PathLike[str]


class Translator:
    """A model. Get one from `Translator.load`, `Translator.prompted` or `Translator.endpoint`."""

    _files: Sequence[Path] = ()
    _style = NO_STYLE
    #: For the default translator: the languages that a source is expected to be in.
    _known_languages: Sequence[str] = ()

    def __init__(self, model: "Model", files: Sequence[Path] = ()) -> None:
        self._model, self._files = model.merged(), files
        self._known_languages = model.known_languages

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str] | None = None,
        *,
        backbone: str | None = None,
        dtype: str = "auto",
        mesh: Mapping[str, int] | None = None,
    ) -> "Translator":
        """Opens a model folder, a work folder that holds one, or a Hugging Face repo id.

        With no `path` it gives the default translator. Each call then names its `target_lang`, and
        `source_lang` is detected unless it is named too.

        `backbone` names the folder or id where the backbone is now, if it has moved. `dtype` is
        `float32`, `bfloat16`, `int8`, `int4`, or `auto`: on a CPU the first, or int8 for the
        default translator's backbone, and else the second.
        `mesh` gives sizes such as `{"tensor": 4}`, for a backbone that one device cannot hold.
        """
        from dempt_jax.artifacts.default import default_model
        from dempt_jax.artifacts.folder import load_model

        dtype, sizes = _placement(dtype, mesh)
        if path is None:
            if backbone:
                raise DemptError("backbone is for a model folder. Use Translator.prompted instead.")
            return cls(default_model(dtype, sizes))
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
        template), `translator`, or a message with `{source}` in it, as a text or a file.

        A later call may name other languages. Its prompt then has no examples.
        """
        from dempt_jax.artifacts.prompting import prompted_model

        options = build(Options, {"context": context, "seed": seed})
        name, languages = os.fspath(backbone), (source_lang, target_lang)
        chosen = draw_shots(examples, shots, seed)
        dtype, sizes = _placement(dtype, mesh)
        return cls(
            prompted_model(name, languages, chosen, options, dtype, sizes, os.fspath(template))
        )

    @staticmethod
    def endpoint(
        url: str,
        model: str,
        source_lang: str,
        target_lang: str,
        *,
        examples: Iterable[tuple[str, str]] = (),
        formality: Formality | None = None,
        instructions: str | None = None,
    ) -> "Translator":
        """Asks an OpenAI-compatible server. Its key, if it needs one, is in `DEMPT_ENDPOINT_KEY`.

        Every chat opens with the translated `examples`. The options of a call are `source_lang`,
        `target_lang`, `context`, `context_sentences`, `batch_size`, `length_margin`, `raw`,
        `formality` and `instructions`.
        """
        style = build(Style, {"formality": formality, "instructions": instructions})
        endpoint = Endpoint.checked(
            url, model, {"source_lang": source_lang, "target_lang": target_lang}
        )
        return _EndpointTranslator(replace(endpoint, shots=list(examples)), style)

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
        protected or searched again. `formality` (`formal` or `informal`) and `instructions` are for
        a model that follows instructions. `progress` is told how many more sentences are done.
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
        self._style_of(options)
        backend = self._backend(options)
        backend.engine(backend.languages).warm_up(sentences)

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
        ids = os.fspath(document_ids) if document_ids else None
        terms = os.fspath(glossary) if isinstance(glossary, str | os.PathLike) else None
        others = [*paths_read(terms, *_names(memory)), *self._files]
        report_file = as_path(report) if report else None
        patterns = [include] if isinstance(include, str) else include

        def detect(target: str) -> str:
            side = Side("source", None, target, build(FileOptions, reading), document_ids=ids)
            return language_of_input(os.fspath(source), side, self._known_languages, patterns)

        style, options = self._style_of(options), self._with_source(options, detect)
        with self._opened(options) as backend:
            side = replace(_side(backend, reading), document_ids=ids, retranslate=retranslate)
            job = FileJob.plan(
                os.fspath(source), as_path(output), side, others, report_file, overwrite, patterns
            )
            job.report()
            translate_job(job, backend, self._brief(backend, glossary, memory, style), progress)

    def score(
        self,
        source: Text,
        target: Text,
        *,
        progress: Callable[[int], None] = ignore,
        **options: Any,
    ) -> list["SentenceScore"]:
        """Returns the log-probability of each target sentence, given its source and context.

        `options` are `source_lang`, `target_lang`, `context`, `context_tokens`,
        `context_sentences`, `context_policy`, `lambda_context`, `lambda_source` and `seed`.
        """
        from dempt_jax.decoding.scoring import score_documents

        sides = _as_documents(source)[0], _as_documents(target)[0]
        options = self._with_source(options, self._detector(sides[0]))
        model = self._model.with_options(build(Options, options))
        sources, targets = align(*sides, "the source", "the target")
        return score_documents(model, sources, targets, progress)

    def _translate(
        self,
        text: Text,
        format: str | None,
        glossary: Terms | None,
        memory: Files | None,
        progress: Callable[[int], None],
        options: dict[str, Any],
    ) -> tuple[Any, list[Record]]:
        """Returns the translation in the form of `text`, and the record of each sentence."""
        if format and not isinstance(text, str):
            raise DemptError("format is for a string. Lists already hold sentences.")
        documents, restore = _as_documents(text)
        for sentence in sentences_of(documents):
            require_unicode(sentence)
        style = self._style_of(options)
        with self._opened(self._with_source(options, self._detector(documents))) as backend:
            translator = DocumentTranslator(
                backend, self._brief(backend, glossary, memory, style), progress
            )
            side = _side(backend, {"format": format or "text"})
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

    def _style_of(self, options: dict[str, Any]) -> Style:
        """Takes the wishes out of a call's options."""
        names = "formality", "instructions"
        return build(Style, {n: options.pop(n, None) or getattr(self._style, n) for n in names})

    def _detector(self, documents: Sequence[Document]) -> Callable[[str], str]:
        lines = (line for text in sentences_of(documents) for line in text.splitlines())
        return lambda target: detect_source(lines, target, self._known_languages).language

    def _with_source(self, options: dict[str, Any], detect: Callable[[str], str]) -> dict[str, Any]:
        """Completes the default translator's languages. `detect` is given the target's."""
        if not self._known_languages:
            return options
        if not options.get("target_lang"):
            raise DemptError('Name the language to translate into, as in target_lang="de".')
        target = standard_code(options["target_lang"])
        source = standard_code(options.get("source_lang") or detect(target))
        return options | {"source_lang": source, "target_lang": target}

    def _brief(
        self, backend: ModelBackend, terms: Terms | None, files: Files | None, style: Style
    ) -> Brief:
        check_style(style, backend.abilities.follows_instructions)
        side = _side(backend, {})
        if isinstance(terms, Mapping):
            glossary: Glossary | None = Glossary.of(terms, side.target_lang, side.source_lang)
        else:
            glossary = None if terms is None else read_glossary(os.fspath(terms), side)
        memory = None if files is None else Memory.open(_names(files), side)
        return Brief(backend.languages, glossary, memory, style)

    @contextlib.contextmanager
    def _opened(self, options: Mapping[str, Any]) -> Iterator[ModelBackend]:
        yield self._backend(options)

    def _backend(self, options: Mapping[str, Any]) -> "LocalBackend":
        """Applies the options of `score` to the model, and the others to its search."""
        from dempt_jax.backends.local.backend import LocalBackend

        given = {name: value for name, value in options.items() if value is not None}
        if not isinstance(fast := given.pop("fast", False), bool):
            raise DemptError(f"fast is {fast!r}; it must be True or False.")
        given = (FAST_SEARCH if fast else {}) | given
        general = {f.name: given.pop(f.name) for f in fields(Options) if f.name in given}
        return LocalBackend(self._model, build(Options, general), given)


class _EndpointTranslator(Translator):
    def __init__(self, endpoint: Endpoint, style: Style) -> None:
        self._endpoint, self._style = endpoint, style

    def warm_up(self, sentences: int = 1, **options: Any) -> None:
        """There is nothing to compile."""

    def score(self, source: Text, target: Text, **options: Any) -> list["SentenceScore"]:
        raise DemptError("An endpoint translates, but cannot score. Load a local model.")

    @contextlib.contextmanager
    def _opened(self, options: Mapping[str, Any]) -> Iterator[ModelBackend]:
        from dempt_jax.backends.endpoint.backend import EndpointBackend

        first, (source_lang, target_lang) = self._endpoint, self._endpoint.languages
        given = {name: value for name, value in options.items() if value is not None}
        given = {"source_lang": source_lang, "target_lang": target_lang} | given
        endpoint = Endpoint.checked(f"{first.url}/chat/completions", first.model, given)
        shots = first.shots if endpoint.languages == first.languages else ()
        with contextlib.closing(EndpointBackend(replace(endpoint, shots=shots))) as backend:
            yield backend


def _names(files: Files | None) -> list[str]:
    if isinstance(files, str | os.PathLike):
        return [os.fspath(files)]
    return [os.fspath(file) for file in files or ()]


def _placement(dtype: str, mesh: Mapping[str, int] | None) -> tuple[str, MeshConfig]:
    return build(BackboneConfig, {"dtype": dtype}).dtype, build(MeshConfig, mesh or {})


def _side(backend: ModelBackend, reading: Mapping[str, Any]) -> Side:
    return Side("source", *backend.languages, build(FileOptions, reading))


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
