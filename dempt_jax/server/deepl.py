"""The routes of DeepL's API for texts, documents and languages."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Request, Response
from pydantic import BeforeValidator, Field
from starlette.concurrency import run_in_threadpool

from dempt_jax.backends.interface import Style, check_style
from dempt_jax.errors import DemptError
from dempt_jax.formats.common.stream import suffix
from dempt_jax.formats.fragments import XmlRules
from dempt_jax.formats.registry import FORMATS
from dempt_jax.markup.sentences import sentence_ends
from dempt_jax.server import web
from dempt_jax.server.directions import Direction, Directions
from dempt_jax.server.errors import Refusal
from dempt_jax.server.results import Result
from dempt_jax.server.service import Job
from dempt_jax.server.texts import Source
from dempt_jax.server.uploads import limited
from dempt_jax.server.web import KEY, ROOM, Parameters, This
from dempt_jax.text.formality import Formality, has_formality
from dempt_jax.text.languages import bare_language, language_name

router = APIRouter(tags=["DeepL"])

Texts = Annotated[list[str], BeforeValidator(lambda x: [x] if isinstance(x, str) else x)]
Tags = Annotated[
    tuple[str, ...], BeforeValidator(lambda x: x.split(",") if isinstance(x, str) else x)
]
#: The clients refuse these as target languages, and want a region.
_REGIONS = {"en": ("en-GB", "en-US"), "pt": ("pt-BR", "pt-PT")}
#: What DeepL reports for an account without a limit.
_NO_LIMIT = 10**12
_FORMALITY: dict[str, Formality] = {"more": "formal", "less": "informal"}


class _Common(Parameters):
    target_lang: str = Field(min_length=1)
    source_lang: str | None = None
    formality: Literal["default", "more", "less", "prefer_more", "prefer_less"] = Field(
        "default", description="With a model that takes none, `prefer_` values have no effect."
    )
    glossary_id: str | None = None

    def with_wishes(
        self, server: web.Server, direction: Direction, instructions: Sequence[str] = ()
    ) -> Direction:
        """Adds the request's style and terms to those that the server was started with."""
        if self.glossary_id:
            if not (with_terms := server.glossaries.applied(self.glossary_id, direction)):
                name, pair = server.glossaries.get(self.glossary_id).name, direction.languages
                raise DemptError(f"The glossary {name} has no terms from {' to '.join(pair)}.")
            direction = with_terms
        follows, style = direction.backend.abilities.follows_instructions, direction.style
        is_optional = self.formality.startswith("prefer_") and not follows
        wanted = None if is_optional else _FORMALITY.get(self.formality.removeprefix("prefer_"))
        joined = " ".join(filter(None, (style.instructions, *instructions)))
        style = Style(wanted or style.formality, joined or None)
        check_style(style, follows)
        return replace(direction, style=style)


class TextParameters(_Common):
    text: Texts = Field(min_length=1)
    context: str = Field("", description="The text that comes before. It is not returned.")
    custom_instructions: Texts = Field([], max_length=10)
    split_sentences: Literal["0", "1", "nonewlines", 0, 1] | None = None
    #: Punctuation and case are never corrected, so both values give the same.
    preserve_formatting: bool = False
    show_billed_characters: bool = False
    model_type: Literal["prefer_quality_optimized"] | None = None
    tag_handling: Literal["xml", "html"] | None = None
    outline_detection: bool = True
    splitting_tags: Tags = ()
    non_splitting_tags: Tags = ()
    ignore_tags: Tags = ()


class DocumentParameters(_Common, web.FileParameters):
    filename: str = ""
    output_format: str | None = None


class DocumentKey(Parameters):
    document_key: str


class LanguageParameters(Parameters):
    type: Literal["source", "target"] = "source"


@router.post("/v2/translate", dependencies=[ROOM, KEY], openapi_extra=TextParameters.documented())
async def translate_text(request: Request, server: This) -> dict[str, Any]:
    """Translates each text on its own, after the `context`."""
    given = await web.parse(request, TextParameters)
    if web.is_probe(server, given.source_lang, given.target_lang, given.text):
        return {"translations": [{"detected_source_language": "EN", "text": given.text[0]}]}
    direction = await web.direction_for(server, given.source_lang, given.target_lang, given.text)
    wishes = server, direction, given.custom_instructions
    direction, format = await run_in_threadpool(given.with_wishes, *wishes), _format(given)

    def language(text: str) -> str:
        code = given.source_lang or web.language_of(text, direction).language
        return bare_language(code).upper()

    def work(job: Job) -> list[dict[str, Any]]:
        sources = [_source(text, direction, format, given) for text in given.text]
        done = web.translate(server, job, sources, given.context)
        return [
            {
                "detected_source_language": language(text),
                "text": translation.written().decode(),
                **({"billed_characters": len(text)} if given.show_billed_characters else {}),
            }
            for text, translation in zip(given.text, done, strict=True)
        ]

    return {"translations": await web.run_job(request, direction, work)}


def _format(given: TextParameters) -> str | XmlRules | None:
    tags = given.splitting_tags, given.non_splitting_tags, given.ignore_tags
    if given.tag_handling == "xml":
        splitting, non_splitting, ignored = ({tag.strip().lower() for tag in own} for own in tags)
        return XmlRules(splitting, non_splitting, ignored, given.outline_detection)
    if any(tags) or not given.outline_detection:
        raise DemptError("outline_detection and the lists of tags need tag_handling=xml.")
    return given.tag_handling or ("text" if given.split_sentences == "nonewlines" else None)


def _source(
    text: str, direction: Direction, format: str | XmlRules | None, given: TextParameters
) -> Source:
    source = Source.of_text(text, direction, format)
    source = source._replace(pieces=limited(source.pieces))
    if given.split_sentences in ("0", 0):
        segments = [segment for piece in source.pieces for segment in piece.sentences]
        if len(segments) > 1 or any(sentence_ends(own, direction.languages[0]) for own in segments):
            raise DemptError(
                "split_sentences=0 is not supported for a text of several sentences, as the model "
                "translates one at a time."
            )
    return source


@router.post(
    "/v2/document", dependencies=[ROOM, KEY], openapi_extra=DocumentParameters.documented()
)
async def upload_document(request: Request, server: This) -> dict[str, str]:
    """Starts the translation of a file of any format that `decode` takes."""
    given = await web.parse(request, DocumentParameters)
    upload = await web.read_upload(server, given, given.filename)
    direction = await web.direction_for(server, given.source_lang, given.target_lang, upload)
    direction = await run_in_threadpool(given.with_wishes, server, direction)
    # The official clients send the suffix of the output's name, if it differs from the input's.
    suffixes = {suffix(upload.name), (given.output_format or suffix(upload.name)).lower()}
    if len(suffixes) > 1 and not any(suffixes <= {*format.suffixes} for format in FORMATS):
        raise DemptError(
            f"output_format {given.output_format} is not supported. A file comes back in its own "
            "format, so give the output the same suffix."
        )

    def read() -> Source:
        file = upload.open(direction.side)
        return Source(limited(file.pieces()), file.write)

    work = functools.partial(web.translate_file, server, await run_in_threadpool(read))
    result = Result(upload.name, server.service.start(Job(direction), work))
    return {"document_id": server.results.add(result), "document_key": result.key}


@router.post(
    "/v2/document/{document_id}", dependencies=[KEY], openapi_extra=DocumentKey.documented()
)
async def document_status(document_id: str, request: Request, server: This) -> dict[str, Any]:
    content = (await _result(document_id, request, server)).content
    status: dict[str, Any] = {"status": "translating"}
    if content.done() and (error := content.exception()):
        message = str(error) if isinstance(error, DemptError) else "The server failed."
        status = {"status": "error", "error_message": message}
    elif content.done():
        status = {"status": "done", "billed_characters": content.result()[1]}
    return {"document_id": document_id, **status}


@router.post(
    "/v2/document/{document_id}/result", dependencies=[KEY], openapi_extra=DocumentKey.documented()
)
async def download_document(document_id: str, request: Request, server: This) -> Response:
    result = await _result(document_id, request, server)
    if not result.content.done():
        raise Refusal(503, "The document is still being translated.")
    result.fetched = True
    return web.attachment(result.name, result.content.result()[0])


async def _result(document_id: str, request: Request, server: web.Server) -> Result:
    return server.results.get(document_id, (await web.parse(request, DocumentKey)).document_key)


@router.get("/v2/languages", dependencies=[KEY])
@router.post("/v2/languages", dependencies=[KEY], include_in_schema=False)
async def list_languages(request: Request, server: This) -> list[dict[str, Any]]:
    """Lists the source languages, or with `type=target` the target languages."""
    given, directions = await web.parse(request, LanguageParameters), server.service.directions
    follows = directions.backend.abilities.follows_instructions

    def described(code: str) -> dict[str, Any]:
        formality = {"supports_formality": follows and has_formality(code)}
        named = {"language": code.upper(), "name": language_name(code)}
        return named | formality if given.type == "target" else named

    return [*map(described, (_sources if given.type == "source" else _targets)(directions))]


@router.get("/v3/languages", dependencies=[KEY])
async def list_languages_for(resource: str, server: This) -> list[dict[str, Any]]:
    """Lists the languages of `translate_text`, `translate_document` or `glossary`."""
    directions = server.service.directions
    sources, follows = _sources(directions), directions.backend.abilities.follows_instructions
    targets = _targets(directions)
    targets += map(bare_language, targets.copy())

    def described(code: str) -> dict[str, Any]:
        features = ["glossary", "tag_handling", *["formality"] * (follows and has_formality(code))]
        return {
            "lang": code,
            "name": language_name(code),
            "usable_as_source": code in sources,
            "usable_as_target": code in targets,
            "features": {name: {"status": "stable"} for name in features},
        }

    is_served = resource in ("translate_text", "translate_document", "glossary")
    return [*map(described, dict.fromkeys(sources + targets))] if is_served else []


def _sources(directions: Directions) -> list[str]:
    return list(dict.fromkeys(map(bare_language, directions.sources)))


def _targets(directions: Directions) -> list[str]:
    targets = [direction.languages[1] for direction in directions.listed]
    return list(dict.fromkeys(code for own in targets for code in _REGIONS.get(own, [own])))


@router.get("/v2/usage", dependencies=[KEY])
@router.post("/v2/usage", dependencies=[KEY], include_in_schema=False)
async def usage(server: This) -> dict[str, int]:
    """Counts the characters that were translated since the server started. There is no quota."""
    return {"character_count": server.service.characters, "character_limit": _NO_LIMIT}
