"""What every route does with HTTP: read its parameters, check the key, wait for a job, answer."""

import asyncio
import mimetypes
import re
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Annotated, Any, TypeVar
from urllib.parse import parse_qsl, quote

import pydantic
import pydantic_core
from fastapi import Depends, Request, Response
from fastapi.responses import JSONResponse
from fastapi.security import HTTPBearer
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile

from dempt_jax.errors import DemptError
from dempt_jax.server.directions import Direction, upload_side
from dempt_jax.server.errors import Refusal
from dempt_jax.server.glossaries import Glossaries
from dempt_jax.server.results import Results
from dempt_jax.server.review import Review
from dempt_jax.server.service import Job, Service
from dempt_jax.server.settings import Access
from dempt_jax.server.texts import Source, TranslatedSource, translate_sources
from dempt_jax.server.uploads import Reading, Upload
from dempt_jax.text.detection import Guess, detect_source
from dempt_jax.translation.source_language import source_language

T = TypeVar("T")
P = TypeVar("P", bound="Parameters")

_FORM, _MULTIPART, _JSON = (
    "application/x-www-form-urlencoded",
    "multipart/form-data",
    "application/json",
)
#: The parameters in which LibreTranslate's clients, and older ones of DeepL, send the key.
_KEYS = "api_key", "auth_key"
_MOST_FIELDS = 2000
#: The readers' messages name these flags, which are a request's parameters here.
_READING_FLAG = re.compile(r"(?<= )--(format|encoding)\b")
_COLUMN = re.compile(r"(?<=as in )'.+?#([^#']+)'")


@dataclass(frozen=True)
class Server:
    """The parts of a running server."""

    service: Service
    review: Review
    results: Results
    access: Access

    @property
    def glossaries(self) -> Glossaries:
        return Glossaries(self.review.store)


async def _server(request: Request) -> Server:
    return request.app.state.server


#: A route's parameter of this type gets the server.
This = Annotated[Server, Depends(_server)]
#: The type of a parameter that is a file.
File = Annotated[UploadFile, pydantic.WithJsonSchema({"type": "string", "format": "binary"})]


class Parameters(pydantic.BaseModel):
    """A route's parameters. One that the route does not know is refused, not ignored."""

    model_config = pydantic.ConfigDict(extra="forbid", arbitrary_types_allowed=True)

    @classmethod
    def documented(cls) -> dict[str, Any]:
        """Returns the request body for OpenAPI, which cannot see what `parse` reads."""
        kinds = [_MULTIPART] if "file" in cls.model_fields else [_JSON, _FORM]
        content = {kind: {"schema": cls.model_json_schema()} for kind in kinds}
        return {"requestBody": {"required": True, "content": content}}


class FileParameters(Parameters):
    """A file, and how to read it. The fields besides `file` are in neither protocol."""

    file: File
    format: str | None = pydantic.Field(None, description="A `--format`, if it is not detected")
    encoding: str | None = pydantic.Field(None, description="Of the file (default: UTF-8)")
    column: str | None = pydantic.Field(None, description="A table's, by its name or number")


async def parse(request: Request, cls: type[P]) -> P:
    values = {k: v for k, v in (await _values(request)).items() if k not in _KEYS and v is not None}
    try:
        return cls.model_validate(values)
    except pydantic.ValidationError as error:
        raise DemptError(describe(error.errors()[0])) from None


def describe(problem: Any) -> str:
    """Words one of pydantic's errors."""
    name = next((part for part in problem["loc"] if part not in ("path", "query")), "The request")
    if problem["type"] == "extra_forbidden":
        return f"The parameter {name} is not supported."
    if problem["type"] == "missing":
        return f"The parameter {name} is missing."
    if name == "file":
        return "The parameter file must be an uploaded file. With curl, write -F file=@NAME."
    return f"The value of {name} is not supported: {problem['msg']}."


async def _values(request: Request) -> dict[str, Any]:
    """Reads the query and a body of JSON or of a form. A repeated name gives a list."""
    if hasattr(request.state, "values"):
        return request.state.values
    kind, body = request.headers.get("content-type", "").partition(";")[0].strip().lower(), {}
    try:
        items: list[tuple[str, Any]] = [*_form_items(request.scope["query_string"])]
        if kind == _MULTIPART:
            size = request.app.state.server.service.limits.max_request << 10
            form = await request.form(max_files=1, max_fields=_MOST_FIELDS, max_part_size=size)
            items += form.multi_items()
        elif kind == _FORM:
            if (content := await request.body()).startswith(b"{"):
                raise ValueError(f"it is sent as a form. For JSON, send Content-Type: {_JSON}")
            items += _form_items(content)
        elif content := await request.body():
            if kind != _JSON:
                raise Refusal(415, f"Send {_JSON} or a form, and say so in Content-Type.")
            if not isinstance(body := pydantic_core.from_json(content), dict):
                raise ValueError("it is not a JSON object")
    except ValueError as error:
        raise DemptError(f"The request cannot be read: {error}.") from None
    lists: dict[str, list[Any]] = {}
    for name, value in items:
        lists.setdefault(name, []).append(value)
    request.state.values = {k: own[0] if len(own) == 1 else own for k, own in lists.items()} | body
    return request.state.values


def _form_items(encoded: bytes) -> list[tuple[str, str]]:
    text = encoded.decode()
    return parse_qsl(text, keep_blank_values=True, errors="strict", max_num_fields=_MOST_FIELDS)


async def _check_key(
    request: Request, server: This, _: Annotated[object, Depends(HTTPBearer(auto_error=False))]
) -> None:
    if (wanted := server.access.api_key) is None:
        return
    given: object = request.headers.get("authorization", "").partition(" ")[2].strip()
    if not given and not is_own(request.url.path):
        values = await _values(request)
        given = next((values[name] for name in _KEYS if name in values), "")
    if not secrets.compare_digest(str(given).encode(), wanted.encode()):
        message = "The API key is wrong." if given else "This server needs an API key."
        raise Refusal(401 if is_own(request.url.path) else 403, message)


async def _check_room(server: This) -> None:
    server.service.check_room()


#: Dependencies of routes: the key, and room in the queue. That is checked before a body is read.
KEY, ROOM = Depends(_check_key), Depends(_check_room)


def is_own(path: str) -> bool:
    """Whether a path is of this server's own protocol."""
    return path.startswith(("/api/", "/metrics"))


def error_response(path: str, error: DemptError) -> Response:
    """Answers in the shape of the path's protocol."""
    status, details = (error.status, error.details) if isinstance(error, Refusal) else (400, {})
    headers = {"Retry-After": "5"} if status in (429, 503) else {}
    headers |= {"WWW-Authenticate": "Bearer"} if status == 401 else {}
    field = "message" if path.startswith(("/v2/", "/v3/")) else "error"
    message = str(error).encode(errors="replace").decode()
    message = _READING_FLAG.sub(r"the option \1", message)
    message = _COLUMN.sub(r"the option column \1", message)
    return JSONResponse({field: message, **details}, status, headers)


async def run_job(request: Request, direction: Direction, work: Callable[[Job], T]) -> T:
    """Waits for a job, and cancels it if the client leaves. The body must have been read."""

    async def cancel_when_left() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass
        job.cancel()

    job = Job(direction)
    result = asyncio.wrap_future(request.app.state.server.service.start(job, work))
    watcher = asyncio.create_task(cancel_when_left())
    try:
        return await result
    finally:
        watcher.cancel()
        job.cancel()


async def read_upload(
    server: Server, given: FileParameters, name: str = "", retranslate: bool = False
) -> Upload:
    file, encoding = given.file, given.encoding or server.service.directions.encoding
    content, limit = await file.read(), server.service.limits.max_upload << 10
    await file.close()
    name, reading = (
        name or file.filename or "",
        Reading(given.format or None, encoding, retranslate, given.column or None),
    )
    return await run_in_threadpool(Upload.received, name, content, reading, limit)


async def direction_for(
    server: Server, source: str | None, target: str | None, text: Sequence[str] | Upload
) -> Direction:
    """Returns a request's pair. With no `source`, that is detected in its texts or its file."""
    directions = server.service.directions
    target = directions.target_for(target)

    def detected() -> Direction:
        if isinstance(text, Upload):
            side = upload_side(None, target)
            guess = source_language(lambda: [text.open(side)], target, directions.sources)
        else:
            lines = (line for each in text for line in each.splitlines())
            guess = detect_source(lines, target, directions.sources)
        return directions.find_detected(guess, target)

    return directions.find(source, target) if source else await run_in_threadpool(detected)


def is_probe(server: Server, source: str | None, target: str, texts: Sequence[str]) -> bool:
    """Whether this is Weblate's check of a new service, for a pair that this server lacks.

    Weblate saves no service that refuses `test` from English to German, whatever its languages.
    """
    is_its_text = [*texts] == ["test"] and (f"{source}".lower(), target.lower()) == ("en", "de")
    return is_its_text and not server.service.directions.has("en", "de")


def language_of(text: str, direction: Direction) -> Guess:
    """Returns the language to report for one text of a request that named none."""
    source, target = direction.languages
    guess = detect_source(text.splitlines(), target, [source])
    return guess if guess.is_sure else guess._replace(language=source)


def translate(
    server: Server,
    job: Job,
    sources: list[Source],
    context: str = "",
    candidates: int | None = None,
) -> list[TranslatedSource]:
    """Translates in the job's thread, and counts the usage."""
    done = translate_sources(job, sources, context, candidates)
    server.service.count([record.source for own in done for record in own.records])
    return done


def translate_file(server: Server, source: Source, job: Job) -> tuple[bytes, int]:
    """Returns the translated file, and how many characters its sentences have."""
    (done,) = translate(server, job, [source])
    return done.written(), sum(len(record.source) for record in done.records)


def attachment(name: str, content: bytes) -> Response:
    """Answers with a file that a browser saves and does not show."""
    suffix = PurePosixPath(name).suffix.lower()
    kind = mimetypes.types_map.get(suffix, "application/octet-stream")
    disposition = f"attachment; filename*=UTF-8''{quote(name, safe='')}"
    headers = {"Content-Disposition": disposition, "Content-Security-Policy": "sandbox"}
    return Response(content, media_type=kind, headers=headers)
