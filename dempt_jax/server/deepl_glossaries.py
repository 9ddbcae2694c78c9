"""DeepL's routes for glossaries. In version 2 one has a single pair, and in version 3 several."""

import csv
import io
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from fastapi import APIRouter, Request, Response
from pydantic import Field
from starlette.concurrency import run_in_threadpool

from dempt_jax.errors import DemptError
from dempt_jax.server import web
from dempt_jax.server.errors import Refusal
from dempt_jax.server.glossaries import Dictionaries, StoredGlossary, pair_of
from dempt_jax.server.web import KEY, Parameters, This
from dempt_jax.text.languages import Languages

router = APIRouter(tags=["DeepL"], dependencies=[KEY])

_LONGEST_NAME = 1024


class Dictionary(Parameters):
    source_lang: str = Field(min_length=2, max_length=35)
    target_lang: str = Field(min_length=2, max_length=35)
    entries: str
    entries_format: Literal["tsv", "csv"] = "tsv"

    @property
    def pair(self) -> Languages:
        return pair_of(self.source_lang, self.target_lang)

    def terms(self) -> dict[str, str]:
        """Reads the entries. A row of CSV that names two other languages is skipped."""
        lines, terms = (
            io.StringIO(self.entries.removeprefix("\ufeff"), newline=""),
            dict[str, str](),
        )
        is_csv = self.entries_format == "csv"
        try:
            rows = [*csv.reader(lines)] if is_csv else [line.split("\t") for line in lines]
        except csv.Error as error:
            raise DemptError(f"The entries are not valid CSV: {error}.") from None
        for number, row in enumerate(([cell.strip() for cell in row] for row in rows), 1):
            names_languages = is_csv and len(row) == 4
            if not any(row) or (names_languages and pair_of(*row[2:]) != self.pair):
                continue
            if len(row) != 2 and not names_languages:
                raise DemptError(f"Entry {number} must be a term and its translation.")
            if terms.setdefault(row[0], row[1]) != row[1]:
                raise DemptError(f"Entry {number} gives {row[0]!r} a second translation.")
        if not terms:
            raise DemptError("The glossary has no entries.")
        return terms


class NamedDictionary(Dictionary):
    name: str = Field(min_length=1, max_length=_LONGEST_NAME)


class NewGlossary(Parameters):
    name: str = Field(min_length=1, max_length=_LONGEST_NAME)
    dictionaries: list[Dictionary] = Field(min_length=1)


class Change(Parameters):
    name: str = Field("", max_length=_LONGEST_NAME)
    dictionaries: list[Dictionary] = Field([], description="Their entries are added.")


@router.get("/v2/glossary-language-pairs")
def list_pairs(server: This) -> dict[str, Any]:
    pairs = dict.fromkeys(pair_of(*own.languages) for own in server.service.directions.listed)
    return {"supported_languages": [*map(_named, pairs)]}


@router.post("/v2/glossaries", status_code=201, openapi_extra=NamedDictionary.documented())
async def create_for_one_pair(request: Request, server: This) -> dict[str, Any]:
    given = await web.parse(request, NamedDictionary)
    terms = {given.pair: given.terms()}
    return _as_one_pair(await run_in_threadpool(server.glossaries.create, given.name, terms))


@router.get("/v2/glossaries")
def list_for_one_pair(server: This) -> dict[str, Any]:
    single = (own for own in server.glossaries.all() if len(own.dictionaries) == 1)
    return {"glossaries": [*map(_as_one_pair, single)]}


@router.get("/v2/glossaries/{glossary}")
def describe_for_one_pair(glossary: str, server: This) -> dict[str, Any]:
    return _as_one_pair(server.glossaries.get(glossary))


@router.get("/v2/glossaries/{glossary}/entries")
def entries_for_one_pair(glossary: str, server: This) -> Response:
    stored = server.glossaries.get(glossary)
    terms = stored.dictionaries[_only_pair(stored)]
    return Response(_as_tsv(terms), media_type="text/tab-separated-values")


@router.delete("/v2/glossaries/{glossary}", status_code=204)
@router.delete("/v3/glossaries/{glossary}", status_code=204)
def delete(glossary: str, server: This) -> None:
    server.glossaries.delete(glossary)


@router.post("/v3/glossaries", status_code=201, openapi_extra=NewGlossary.documented())
async def create(request: Request, server: This) -> dict[str, Any]:
    given = await web.parse(request, NewGlossary)
    terms = _added(given.dictionaries, {})
    return _described(await run_in_threadpool(server.glossaries.create, given.name, terms))


@router.get("/v3/glossaries")
def list_all(server: This) -> dict[str, Any]:
    return {"glossaries": [*map(_described, server.glossaries.all())]}


@router.get("/v3/glossaries/{glossary}")
def describe(glossary: str, server: This) -> dict[str, Any]:
    return _described(server.glossaries.get(glossary))


@router.patch("/v3/glossaries/{glossary}", openapi_extra=Change.documented())
async def change(glossary: str, request: Request, server: This) -> dict[str, Any]:
    given = await web.parse(request, Change)

    def changed() -> StoredGlossary:
        with server.review.store.transaction():
            terms = _added(given.dictionaries, server.glossaries.get(glossary).dictionaries)
            return server.glossaries.change(glossary, terms, given.name)

    return _described(await run_in_threadpool(changed))


@router.put("/v3/glossaries/{glossary}/dictionaries", openapi_extra=Dictionary.documented())
async def replace_dictionary(glossary: str, request: Request, server: This) -> dict[str, Any]:
    given = await web.parse(request, Dictionary)
    terms = given.terms()
    await run_in_threadpool(server.glossaries.change, glossary, {given.pair: terms})
    return _counted(given.pair, terms)


@router.delete("/v3/glossaries/{glossary}/dictionaries", status_code=204)
def delete_dictionary(glossary: str, source_lang: str, target_lang: str, server: This) -> None:
    _terms_of(server.glossaries.get(glossary), pair := pair_of(source_lang, target_lang))
    server.glossaries.change(glossary, {pair: {}})


@router.get("/v3/glossaries/{glossary}/entries")
def entries(glossary: str, source_lang: str, target_lang: str, server: This) -> dict[str, Any]:
    terms = _terms_of(server.glossaries.get(glossary), pair := pair_of(source_lang, target_lang))
    return {"dictionaries": [_named(pair) | {"entries": _as_tsv(terms), "entries_format": "tsv"}]}


def _added(given: Sequence[Dictionary], stored: Dictionaries) -> Dictionaries:
    both = dict(stored)
    for dictionary in given:
        both[dictionary.pair] = {**both.get(dictionary.pair, {}), **dictionary.terms()}
    return both


def _terms_of(stored: StoredGlossary, pair: Languages) -> Mapping[str, str]:
    if pair not in stored.dictionaries:
        raise Refusal(404, f"The glossary has no terms from {' to '.join(pair)}.")
    return stored.dictionaries[pair]


def _only_pair(stored: StoredGlossary) -> Languages:
    if len(stored.dictionaries) != 1:
        raise DemptError("The glossary does not have exactly one pair. Use /v3/glossaries.")
    return next(iter(stored.dictionaries))


def _as_tsv(terms: Mapping[str, str]) -> str:
    return "\n".join("\t".join(" ".join(side.split()) for side in row) for row in terms.items())


def _named(pair: Languages) -> dict[str, Any]:
    return {"source_lang": pair[0], "target_lang": pair[1]}


def _counted(pair: Languages, terms: Mapping[str, str]) -> dict[str, Any]:
    return _named(pair) | {"entry_count": len(terms)}


def _head(stored: StoredGlossary) -> dict[str, Any]:
    return {"glossary_id": stored.id, "name": stored.name, "creation_time": stored.created}


def _as_one_pair(stored: StoredGlossary) -> dict[str, Any]:
    pair = _only_pair(stored)
    return _head(stored) | _counted(pair, stored.dictionaries[pair]) | {"ready": True}


def _described(stored: StoredGlossary) -> dict[str, Any]:
    return _head(stored) | {"dictionaries": [_counted(*own) for own in stored.dictionaries.items()]}
