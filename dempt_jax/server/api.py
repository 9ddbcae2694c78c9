"""The server's own routes: translation with records, and all that the review page calls."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import PurePosixPath
from typing import Annotated, Any

from fastapi import APIRouter, Path, Query, Request, Response
from pydantic import Field
from starlette.concurrency import run_in_threadpool

from dempt_jax.formats.registry import FORMATS
from dempt_jax.formats.review.approvals import as_tmx
from dempt_jax.formats.review.schema import Sentence
from dempt_jax.markup.nodes import Range
from dempt_jax.server import web
from dempt_jax.server.directions import Direction
from dempt_jax.server.edits import OF_THE_REVIEW, Edit
from dempt_jax.server.errors import Refusal
from dempt_jax.server.service import Job
from dempt_jax.server.settings import MOST_CANDIDATES, MOST_SENTENCES
from dempt_jax.server.texts import Source
from dempt_jax.server.web import KEY, ROOM, Parameters, This
from dempt_jax.text.documents import clean
from dempt_jax.text.formality import Formality
from dempt_jax.text.languages import is_right_to_left, language_name
from dempt_jax.text.protected import find_items

router = APIRouter(prefix="/api", tags=["dempt"], dependencies=[KEY])

Position = Annotated[int, Path(ge=0, le=MOST_SENTENCES)]
_LONGEST_EDIT = 50_000


class _Languages(Parameters):
    source_lang: str | None = Field(None, description="By default it is detected")
    target_lang: str | None = Field(None, description="Needed if the server has several")


class TextParameters(_Languages):
    text: str
    format: str | None = Field(
        None, description="A `--format`, such as `markdown`. By default each line has a record."
    )
    context: str = Field("", description="The text that comes before")
    nbest: int | None = Field(None, ge=1, le=MOST_CANDIDATES)


class DocumentParameters(_Languages, web.FileParameters):
    retranslate: bool = False
    formality: Formality | None = None


class TermParameters(Parameters):
    term: str
    translation: str = Field(description="If it is empty, the term is removed")


class EditParameters(Parameters):
    translation: str = Field(max_length=_LONGEST_EDIT)
    approved: bool = False
    revision: int | None = Field(None, description="If given, a later edit is not overwritten")
    force: bool = Field(False, description="Accepts placeholders that differ from the source's")
    spans: list[Range | None] = Field([], description="Each span's characters in the translation")
    editor: str | None = Field(None, max_length=100, description="Its saves never conflict")
    sequence: int = Field(0, description="Rises with each of that editor's saves")


@router.post("/translate", dependencies=[ROOM], openapi_extra=TextParameters.documented())
async def translate_with_records(request: Request, server: This) -> dict[str, Any]:
    """Translates a text, and gives each sentence's record as `decode --report` does."""
    given = await web.parse(request, TextParameters)
    direction = await web.direction_for(server, given.source_lang, given.target_lang, [given.text])

    def work(job: Job) -> dict[str, Any]:
        source = Source.of_text(given.text, direction, given.format)
        (done,) = web.translate(server, job, [source], given.context, given.nbest)
        records = [asdict(record) for record in done.records]
        records = [own | {"candidates": own["candidates"][: given.nbest]} for own in records]
        return {"translation": done.written().decode(), "records": records}

    return await web.run_job(request, direction, work)


@router.get("/server")
async def describe_server(server: This) -> dict[str, Any]:
    """Gives the language pairs, the formats and the limits."""
    return {
        "pairs": [
            [*map(_language, direction.languages)] for direction in server.service.directions.listed
        ],
        "formats": [format.name for format in FORMATS if format.name not in ("xlsx", "review")],
        "takes_formality": server.service.directions.backend.abilities.follows_instructions,
        "limits": asdict(server.service.limits),
    }


@router.get("/documents")
def list_documents(server: This) -> list[dict[str, Any]]:
    return server.review.store.summaries()


@router.post("/documents", status_code=201, openapi_extra=DocumentParameters.documented())
async def add_document(request: Request, server: This) -> dict[str, Any]:
    """Stores a file for review, and translates it in the background."""
    server.review.check_room()
    given = await web.parse(request, DocumentParameters)
    upload = await web.read_upload(server, given, retranslate=given.retranslate)
    direction = await web.direction_for(server, given.source_lang, given.target_lang, upload)
    document = await run_in_threadpool(server.review.add, upload, direction, given.formality)
    return await run_in_threadpool(server.review.store.summary, document)


@router.get("/documents/{document}")
def read_document(
    document: str, server: This, since: Annotated[int, Query(ge=0, lt=1 << 62)] = 0
) -> dict[str, Any]:
    """Gives a document's sentences. After an earlier `revision`, only those that changed."""
    store, drafts = server.review.store, server.review.drafts
    with store.transaction():
        summary, rows = store.summary(document), store.changed(document, since)
    languages, error = (summary["source_lang"], summary["target_lang"]), drafts.errors.get(document)
    if summary["pending"] and not drafts.direction_of(document):
        error = f"This server's model does not translate {' to '.join(languages)}."
    shown = {row.position: row for row in rows if row.state != "phrase" and row.source.strip()}
    phrases = {row.source for row in rows if row.state == "phrase"}
    for position in {*server.review.spans.holding(document, phrases)} - shown.keys():
        shown[position] = store.sentence(document, position)
    return summary | {
        "languages": [*map(_language, languages)],
        "revision": max((row.revision for row in rows), default=since),
        "warm": server.service.warm.is_set(),
        "error": error,
        "sentences": _shown(server, document, list(shown.values())),
    }


@router.delete("/documents/{document}", status_code=204)
def delete_document(document: str, server: This) -> None:
    """Deletes a document with its approvals."""
    server.review.delete(document)


@router.get("/documents/{document}/file")
def download_reviewed(document: str, server: This) -> Response:
    """Gives the file in its own format, with the translations as they now stand."""
    name, content = server.review.download(document)
    path, (_, target) = PurePosixPath(name), server.review.store.languages(document)
    return web.attachment(f"{path.stem}.{target}{path.suffix}", content)


@router.put("/documents/{document}/sentences/{position}", openapi_extra=EditParameters.documented())
async def save_sentence(
    document: str, position: Position, request: Request, server: This
) -> dict[str, Any]:
    """Saves or approves a translation. It is on disk when the answer comes."""
    edit = Edit(**(await web.parse(request, EditParameters)).model_dump())
    saved = await run_in_threadpool(server.review.save, document, position, edit)
    return (await run_in_threadpool(_shown, server, document, [saved]))[0]


@router.put(
    "/documents/{document}/terms", status_code=204, openapi_extra=TermParameters.documented()
)
async def set_term(document: str, request: Request, server: This) -> None:
    """Puts a term into the glossary `review`, which holds for all documents in these languages."""
    given = await web.parse(request, TermParameters)
    term, translation = clean(given.term), clean(given.translation)
    await run_in_threadpool(server.review.set_term, document, term, translation)


@router.post("/documents/{document}/sentences/{position}/candidates", dependencies=[ROOM])
async def candidates(
    document: str, position: Position, request: Request, server: This
) -> list[str]:
    """Searches other translations of a sentence."""
    direction = await run_in_threadpool(_direction_of, server, document)
    return await web.run_job(
        request, direction, lambda job: server.review.candidates(job, document, position)
    )


@router.post("/documents/{document}/sentences/{position}/context", dependencies=[ROOM])
async def context_effect(
    document: str, position: Position, request: Request, server: This
) -> dict[str, Any]:
    """Translates a sentence `with` and `without` context, as texts that say if they differ."""
    direction = await run_in_threadpool(_direction_of, server, document)
    return await web.run_job(
        request, direction, lambda job: server.review.context_effect(job, document, position)
    )


@router.get("/approved.tmx")
def export_approved(server: This) -> Response:
    """Gives the approved pairs of all documents."""
    return web.attachment("approved.tmx", as_tmx(server.review.store.approved()))


def _direction_of(server: web.Server, document: str) -> Direction:
    languages = server.review.store.languages(document)
    if not (direction := server.review.drafts.direction_of(document)):
        raise Refusal(409, f"This server's model does not translate {' to '.join(languages)}.")
    return direction


def _language(code: str) -> dict[str, str]:
    direction = "rtl" if is_right_to_left(code) else "ltr"
    return {"code": code, "name": language_name(code), "direction": direction}


def _shown(server: web.Server, document: str, rows: Sequence[Sentence]) -> list[dict[str, Any]]:
    """Returns rows with their details and spans, and the `items` that a translation must keep."""

    def shown(row: Sentence, spans: list[dict[str, Any]]) -> dict[str, Any]:
        hidden = "details", "annotation", *OF_THE_REVIEW
        own = {key: value for key, value in (vars(row) | row.details).items() if key not in hidden}
        found = find_items(row.source, row.annotation.syntaxes)
        items = [item.text for item in found if item.kind != "emoji" and item.text.strip()]
        return own | {"items": list(dict.fromkeys(items)), "spans": spans}

    return [*map(shown, rows, server.review.spans.described(document, rows))]
