"""The routes of LibreTranslate's API."""

from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any, Literal

from fastapi import APIRouter, Request, Response
from pydantic import Field
from starlette.concurrency import run_in_threadpool

from dempt_jax.server import web
from dempt_jax.server.directions import Direction
from dempt_jax.server.errors import Refusal
from dempt_jax.server.results import Result
from dempt_jax.server.service import Job
from dempt_jax.server.settings import MOST_CANDIDATES
from dempt_jax.server.texts import Source, translate_sources
from dempt_jax.server.uploads import Upload
from dempt_jax.server.web import KEY, ROOM, Parameters, This
from dempt_jax.text.detection import Guess, detect_source
from dempt_jax.text.languages import language_name

router = APIRouter(tags=["LibreTranslate"])


class _Languages(Parameters):
    source: str = Field(min_length=1, description="`auto` detects it.")
    target: str = Field(min_length=1)

    async def direction(self, server: web.Server, text: Sequence[str] | Upload) -> Direction:
        source = None if self.source == "auto" else self.source
        return await web.direction_for(server, source, self.target, text)


class TextParameters(_Languages):
    q: str | list[str] = Field(min_length=1)
    format: Literal["text", "html"] = "text"
    alternatives: int = Field(0, ge=0, lt=MOST_CANDIDATES)


class FileParameters(_Languages, web.FileParameters):
    pass


class DetectParameters(Parameters):
    q: str = Field(min_length=1)


@router.post("/detect", dependencies=[KEY], openapi_extra=DetectParameters.documented())
async def detect(request: Request, server: This) -> list[dict[str, Any]]:
    """Gives the text's likeliest language."""
    lines = (await web.parse(request, DetectParameters)).q.splitlines()
    guess = await run_in_threadpool(detect_source, lines, None, server.service.directions.sources)
    return [_shown(guess)]


def _shown(guess: Guess) -> dict[str, Any]:
    return {"confidence": round(100 * guess.probability), "language": guess.language}


@router.post("/translate", dependencies=[ROOM, KEY], openapi_extra=TextParameters.documented())
async def translate(request: Request, server: This) -> dict[str, Any]:
    """Translates a text, or each of a list. A text's earlier sentences are its context."""
    given = await web.parse(request, TextParameters)
    texts = [given.q] if isinstance(given.q, str) else given.q
    if web.is_probe(server, given.source, given.target, texts):
        return {"translatedText": given.q}
    direction = await given.direction(server, texts)
    format = "html" if given.format == "html" else None

    def work(job: Job) -> dict[str, list[Any]]:
        def sources() -> list[Source]:
            return [Source.of_text(text, direction, format) for text in texts]

        best = [done.written().decode() for done in web.translate(server, job, sources())]
        fields: dict[str, list[Any]] = {"translatedText": best}
        if given.alternatives:  # From a search of their own, so that they do not change the best.
            fields["alternatives"] = []
            searched = translate_sources(job, sources(), candidates=MOST_CANDIDATES)
            for text, done in zip(best, searched, strict=True):
                found = dict.fromkeys(done.written(n).decode() for n in range(MOST_CANDIDATES))
                fields["alternatives"].append([x for x in found if x != text][: given.alternatives])
        if given.source == "auto":
            fields["detectedLanguage"] = [_shown(web.language_of(t, direction)) for t in texts]
        return fields

    fields = await web.run_job(request, direction, work)
    return {name: own[0] for name, own in fields.items()} if isinstance(given.q, str) else fields


@router.post("/translate_file", dependencies=[ROOM, KEY], openapi_extra=FileParameters.documented())
async def translate_file(request: Request, server: This) -> dict[str, str]:
    """Translates a file of any format that `decode` takes, and answers with its address."""
    given = await web.parse(request, FileParameters)
    upload = await web.read_upload(server, given)
    direction = await given.direction(server, upload)

    def work(job: Job) -> tuple[bytes, int]:
        return web.translate_file(server, Source.of_file(upload.open(direction.side)), job)

    content: Future[tuple[bytes, int]] = Future()
    content.set_result(await web.run_job(request, direction, work))
    name = server.results.add(result := Result(upload.name, content))
    return {"translatedFileUrl": str(request.url_for("download_file", name=name, key=result.key))}


@router.get("/download_file/{name}/{key}")
async def download_file(name: str, key: str, server: This) -> Response:
    """Gives a translated file. Its address cannot be guessed, and so needs no key."""
    result = server.results.get(name, key)
    if not result.content.done():
        raise Refusal(404, "The file is still being translated.")
    result.fetched = True
    return web.attachment(result.name, result.content.result()[0])


@router.get("/languages")
async def languages(server: This) -> list[dict[str, Any]]:
    """Lists the languages with their targets. As in LibreTranslate, it needs no key."""
    directions = [direction.languages for direction in server.service.directions.listed]
    return [
        {
            "code": code,
            "name": language_name(code),
            "targets": [t for s, t in directions if s == code],
        }
        for code in dict.fromkeys(code for direction in directions for code in direction)
    ]
