"""The routes of DeepL's API, version 2."""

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
from dempt_jax.server.directions import Direction
from dempt_jax.server.errors import Refusal
from dempt_jax.server.results import Result
from dempt_jax.server.service import Job
from dempt_jax.server.texts import Source
from dempt_jax.server.uploads import limited
from dempt_jax.server.web import KEY, ROOM, Parameters, This
from dempt_jax.text.formality import Formality, has_formality
from dempt_jax.text.languages import bare_language, language_name

router = APIRouter(prefix="/v2", tags=["DeepL"])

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

    def styled(self, direction: Direction, instructions: Sequence[str] = ()) -> Direction:
        """Adds the request's wishes to those that the server was started with."""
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


@router.post("/translate", dependencies=[ROOM, KEY], openapi_extra=TextParameters.documented())
async def translate_text(request: Request, server: This) -> dict[str, Any]:
    """Translates each text on its own, after the `context`."""
    given = await web.parse(request, TextParameters)
    direction = await web.direction_for(server, given.source_lang, given.target_lang, given.text)
    direction, format = given.styled(direction, given.custom_instructions), _format(given)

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


@router.post("/document", dependencies=[ROOM, KEY], openapi_extra=DocumentParameters.documented())
async def upload_document(request: Request, server: This) -> dict[str, str]:
    """Starts the translation of a file of any format that `decode` takes."""
    given = await web.parse(request, DocumentParameters)
    upload = await web.read_upload(server, given, given.filename)
    direction = await web.direction_for(server, given.source_lang, given.target_lang, upload)
    direction = given.styled(direction)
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


@router.post("/document/{document_id}", dependencies=[KEY], openapi_extra=DocumentKey.documented())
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
    "/document/{document_id}/result", dependencies=[KEY], openapi_extra=DocumentKey.documented()
)
async def download_document(document_id: str, request: Request, server: This) -> Response:
    result = await _result(document_id, request, server)
    if not result.content.done():
        raise Refusal(503, "The document is still being translated.")
    result.fetched = True
    return web.attachment(result.name, result.content.result()[0])


async def _result(document_id: str, request: Request, server: web.Server) -> Result:
    return server.results.get(document_id, (await web.parse(request, DocumentKey)).document_key)


@router.get("/languages", dependencies=[KEY])
@router.post("/languages", dependencies=[KEY], include_in_schema=False)
async def list_languages(request: Request, server: This) -> list[dict[str, Any]]:
    """Lists the source languages, or with `type=target` the target languages."""
    given, directions = await web.parse(request, LanguageParameters), server.service.directions
    follows = directions.backend.abilities.follows_instructions

    def described(code: str) -> dict[str, Any]:
        formality = {"supports_formality": follows and has_formality(code)}
        named = {"language": code.upper(), "name": language_name(code)}
        return named | formality if given.type == "target" else named

    if given.type == "source":
        codes = [*map(bare_language, directions.sources)]
    else:
        targets = [direction.languages[1] for direction in directions.listed]
        codes = [code for target in targets for code in _REGIONS.get(target, [target])]
    return [*map(described, dict.fromkeys(codes))]


@router.get("/usage", dependencies=[KEY])
@router.post("/usage", dependencies=[KEY], include_in_schema=False)
async def usage(server: This) -> dict[str, int]:
    """Counts the characters that were translated since the server started. There is no quota."""
    return {"character_count": server.service.characters, "character_limit": _NO_LIMIT}
