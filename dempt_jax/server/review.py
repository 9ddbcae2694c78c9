"""What a reviewer can do: add a document, correct and approve it, ask for options, download it."""

import collections
import difflib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import regex
from rapidfuzz import fuzz, process

from dempt_jax.backends.interface import Style, check_style
from dempt_jax.errors import DemptError
from dempt_jax.formats.common.pieces import Piece, Side
from dempt_jax.formats.review.schema import Sentence, rows_of
from dempt_jax.markup.assembly import Target, assemble_all
from dempt_jax.markup.units import Translation
from dempt_jax.server.corrections import Corrections
from dempt_jax.server.directions import Direction
from dempt_jax.server.drafts import Drafts, as_document, details_of, readers_of
from dempt_jax.server.edits import OF_THE_REVIEW, Edit, check_edit, edited, unreviewed
from dempt_jax.server.errors import Refusal
from dempt_jax.server.glossaries import Glossaries
from dempt_jax.server.service import Job, Service
from dempt_jax.server.settings import MOST_CANDIDATES
from dempt_jax.server.spans import Spans, ranges_of
from dempt_jax.server.store import Store
from dempt_jax.server.uploads import Upload, heard_warnings, limited
from dempt_jax.text.documents import Document, as_one_line, clean
from dempt_jax.text.formality import Formality
from dempt_jax.text.glossary import Glossary
from dempt_jax.text.languages import LETTER
from dempt_jax.translation.batching import LEAD
from dempt_jax.translation.checks import Checks
from dempt_jax.translation.matching import CLOSE, contradicts
from dempt_jax.translation.records import Record

_WORD = regex.compile(rf"{LETTER}+|\X")


class Review:
    """The documents of one store."""

    def __init__(self, service: Service, store: Store) -> None:
        self.store, self.drafts, self._service = store, Drafts(service, store), service
        self.spans = Spans(store)

    def check_room(self) -> None:
        if (count := len(self.drafts.jobs)) >= self._service.limits.max_queue:
            raise Refusal(429, f"{count} documents are being translated, which is the limit.")

    def add(self, upload: Upload, direction: Direction, formality: Formality | None) -> str:
        """Stores a document, starts its translation, and returns its id."""
        check_style(Style(formality), direction.backend.abilities.follows_instructions)
        with heard_warnings() as notes:
            file = upload.open(direction.side)
            rows = list(rows_of(limited(file.pieces())))
        checks = Checks(*direction.languages, direction.glossary)
        rows = [_checked(row, checks) if row.state in ("kept", "draft") else row for row in rows]
        if not any(row.source.strip() for row in rows):
            raise DemptError(f"{upload.name} has no text to translate.")
        document = self.store.add(upload, direction.languages, notes, rows, formality)
        self.drafts.wake(document)
        return document

    def delete(self, document: str) -> None:
        self.store.delete(document)
        self.drafts.forget(document)

    def save(self, document: str, position: int, edit: Edit) -> Sentence:
        """Saves a reviewer's translation, and passes it on to the sentences that can use it."""
        languages, direction = self.store.languages(document), self.drafts.direction_of(document)
        checks = Checks(*languages, direction.glossary if direction else None)
        edit = replace(edit, translation=as_one_line(edit.translation))
        with self.store.transaction():
            if edit.is_outdated(old := self.store.sentence(document, position)):
                return old
            check_edit(old, edit, languages[1])
            has_moved = edit.spans and self.spans.has_moved(document, unreviewed(old), edit.spans)
            (saved,) = self.store.put(document, [edited(old, edit, checks, bool(has_moved))])
            is_corrected = saved.translation != old.translation
            others = self.store.put(
                document, self._affected(document, direction, saved, is_corrected)
            )
        if any(other.pending for other in others) or document in self.drafts.errors:
            self.drafts.wake(document)
        return saved

    def set_term(self, document: str, term: str, translation: str) -> None:
        """Changes the glossary. The machine's sentences that lack the term are translated again."""
        languages = self.store.languages(document)
        alone = Glossary.of({term: translation or term}, *reversed(languages))
        with self.store.transaction():
            Glossaries(self.store).set_review_term(languages, term, translation)
            direction = self.drafts.direction_of(document)
            checks = Checks(*languages, direction.glossary if direction else None)
            rows = (r for r in self.store.changed(document) if alone.required(clean(r.source)))
            self.store.put(document, [_with_terms(row, checks) for row in rows])
        self.drafts.wake(document)

    def _repeats(
        self, document: str, row: Sentence, positions: Sequence[int]
    ) -> Iterator[Sentence]:
        """Yields the repeats that take a row's correction, or that lose it again."""
        corrections = Corrections(self.store, self.store.languages(document), document)
        details = {key: value for key, value in row.details.items() if key not in OF_THE_REVIEW}
        details |= {"origin": "memory", "confidence": 1.0, "match": None}
        before = self.store.query_for(document, row).before
        for repeat in (self.store.sentence(document, position) for position in positions):
            query = self.store.query_for(document, repeat)
            has_one, best = repeat.details.get("origin") == "memory", corrections.correction(query)
            has_better = (
                has_one and best and row.translation != best.translation == repeat.translation
            )
            if row.state in ("machine", "draft"):  # The correction was taken back.
                yield from [replace(repeat, pending=True)] * has_one
            elif not has_better and not contradicts(row.annotation, repeat.annotation):
                own = details | {"other_context": query.before != before}
                yield replace(repeat, translation=row.translation, pending=False, details=own)

    def _affected(
        self, document: str, direction: Direction | None, row: Sentence, corrected: bool
    ) -> list[Sentence]:
        """Returns the repeats with the correction, and the sentences to translate again."""
        store, sources = self.store, self.store.machine_sources(document)
        sources.pop(row.position, None)
        repeats = [position for position, source in sources.items() if source == row.source]
        # A mere approval leaves repeats alone, as their own context may call for other words.
        changed = {r.position: r for r in self._repeats(document, row, repeats * corrected)}
        if not direction or not (corrected or row.state == "approved"):
            return list(changed.values())
        later = {p: source for p, source in sources.items() if p > row.position}
        close = process.extract(
            row.source, later, scorer=fuzz.ratio, score_cutoff=100 * CLOSE, limit=None
        )
        alike = {position for *_, position in close if direction.backend.abilities.reads_examples}
        alike |= {position for position, source in later.items() if row.source in source}
        stale = [store.sentence(document, position) for position in alike - {*repeats}]
        stale = [other for other in stale if not other.pending]
        for origin in [row, *changed.values()] if corrected else ():
            stale += readers_of(store, document, direction, origin)
        return list(({r.position: replace(r, pending=True) for r in stale} | changed).values())

    def candidates(self, job: Job, document: str, position: int) -> list[str]:
        """Searches one sentence's candidates, in its context as that now stands."""
        (records,) = job.translator(None, MOST_CANDIDATES).records([self._upto(document, position)])
        texts = [records[-1].translation, *(own.translation for own in records[-1].candidates)]
        return list(dict.fromkeys(filter(None, texts)))

    def context_effect(self, job: Job, document: str, position: int) -> dict[str, Any]:
        """Translates a sentence with its context and alone, and marks the words that differ."""
        whole = self._upto(document, position)
        in_context, alone = job.translator(None).records([whole, Document([whole[-1]])])
        words = [_WORD.findall(own[-1].translation) for own in (in_context, alone)]
        blocks = difflib.SequenceMatcher(a=words[0], b=words[1], autojunk=False).get_opcodes()
        return {
            "has_context": job.direction.reads_context and len(whole) > 1,
            "with": [["".join(words[0][a:b]), how != "equal"] for how, a, b, _, _ in blocks],
            "without": [["".join(words[1][a:b]), how != "equal"] for how, _, _, a, b in blocks],
        }

    def _upto(self, document: str, position: int) -> Document:
        """Returns the document that ends with this sentence, in which only that is translated."""
        last = self.store.sentence(document, position)
        earlier = self.store.stretch(document, position - LEAD, position)
        settled = [replace(row, pending=False) for row in earlier if row.part == last.part]
        return as_document([*settled, replace(last, pending=True)])

    def download(self, document: str) -> tuple[str, bytes]:
        """Returns the file's name, and its bytes with the translations as they now stand."""
        upload, rows = self.store.upload(document), self.store.changed(document)
        if missing := sum(row.translation is None for row in rows):
            raise Refusal(409, f"{missing} sentence(s) are not translated yet.")
        glosses = self.store.glosses(document)
        targets = collections.defaultdict[str, collections.deque[Target]](collections.deque)
        for row in rows:
            review = row.state if row.state == "edited" or row.state == "approved" else None
            target = Target(row.translation or "", review, spans=ranges_of(row))
            targets[row.source] += [target] * (row.state != "phrase")

        def translations(piece: Piece) -> list[Translation]:
            try:
                own = [targets[sentence].popleft() for sentence in piece.sentences]
            except IndexError:
                raise Refusal(
                    409,
                    f"This release cuts line {piece.line} of {upload.name} into other sentences. "
                    "Upload the file again: its approved sentences then come from the memory.",
                ) from None
            return assemble_all(piece.units, own, glosses)

        file = upload.open(Side("source", *self.store.languages(document), translating=True))
        return upload.name, b"".join(file.write((p, translations(p)) for p in file.pieces()))


def _checked(row: Sentence, checks: Checks) -> Sentence:
    """Returns a row that the file had translated, with the checks that it fails."""
    text = row.translation or ""
    flags = checks.flags_of_kept(row.source, text, row.annotation)
    record = Record(source=row.source, translation=text, origin="kept", flags=flags)
    return replace(row, details=details_of(record, checks.glossary))


def _with_terms(row: Sentence, checks: Checks) -> Sentence:
    """Returns a row with the terms that it has and lacks now."""
    record = Record(source=row.source, translation=row.translation or "")
    terms = details_of(record, checks.glossary)["terms"]
    flags = [flag for flag in row.details.get("flags", ()) if flag != "term"]
    lacks_one = not all(terms.values())
    details = row.details | {"terms": terms, "flags": flags + ["term"] * lacks_one}
    is_due = row.pending or (lacks_one and row.state in ("machine", "phrase"))
    return replace(row, details=details if row.translation else row.details, pending=is_due)
