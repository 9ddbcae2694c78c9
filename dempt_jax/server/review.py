"""What a reviewer can do: add a document, correct and approve it, ask for options, download it."""

import collections
import difflib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import regex
from rapidfuzz import fuzz, process

from dempt_jax.errors import DemptError
from dempt_jax.formats.common.pieces import Piece, Side
from dempt_jax.formats.review.schema import Sentence, rows_of
from dempt_jax.markup.assembly import Target, assemble_all
from dempt_jax.markup.units import Translation
from dempt_jax.server.directions import Direction
from dempt_jax.server.drafts import Drafts, as_document, details_of, readers_of
from dempt_jax.server.errors import Refusal
from dempt_jax.server.service import Job, Service
from dempt_jax.server.settings import MOST_CANDIDATES
from dempt_jax.server.store import Store
from dempt_jax.server.uploads import Upload, heard_warnings, limited
from dempt_jax.text.documents import Document, as_one_line, clean
from dempt_jax.text.languages import LETTER
from dempt_jax.text.protected import Syntaxes, as_asked, count_items, find_items, unnumbered
from dempt_jax.text.syntax.item import Item
from dempt_jax.translation.batching import LEAD
from dempt_jax.translation.checks import Checks, lacks_verbatim
from dempt_jax.translation.matching import CLOSE, contradicts
from dempt_jax.translation.records import Record, with_flags

_WORD = regex.compile(rf"{LETTER}+|\X")
_TAG_NAME = regex.compile(r"<(/?)([\w:.-]+)")


class Review:
    """The documents of one store."""

    def __init__(self, service: Service, store: Store) -> None:
        self.store, self.drafts, self._service = store, Drafts(service, store), service

    def check_room(self) -> None:
        if (count := len(self.drafts.jobs)) >= self._service.limits.max_queue:
            raise Refusal(429, f"{count} documents are being translated, which is the limit.")

    def add(self, upload: Upload, direction: Direction) -> str:
        """Stores a document, starts its translation, and returns its id."""
        with heard_warnings() as notes:
            file = upload.open(direction.side)
            rows = list(rows_of(limited(file.pieces())))
        checks = Checks(*direction.languages, direction.glossary)
        rows = [_checked(row, checks) if row.state == "kept" else row for row in rows]
        if not any(row.source.strip() for row in rows):
            raise DemptError(f"{upload.name} has no text to translate.")
        document = self.store.add(upload, direction.languages, notes, rows)
        self.drafts.wake(document)
        return document

    def delete(self, document: str) -> None:
        self.store.delete(document)
        self.drafts.forget(document)

    def save(
        self,
        document: str,
        position: int,
        translation: str,
        approved: bool,
        revision: int | None = None,
        force: bool = False,
    ) -> Sentence:
        """Saves a reviewer's translation, and passes it on to the sentences that can use it.

        `revision` is that of the row as the reviewer saw it. `force` accepts changed placeholders.
        """
        languages, text = self.store.languages(document), as_one_line(translation)
        direction = self.drafts.direction_for(languages)
        checks = Checks(*languages, direction.glossary if direction else None)
        with self.store.transaction():
            old = self.store.sentence(document, position)
            _check_edit(old, text, languages[1], revision, force)
            flags = checks.flags(clean(old.source), text, annotation=old.annotation)
            record = Record(source=old.source, translation=text, flags=flags)
            if lacks_verbatim(text, old.annotation.verbatim):
                record = with_flags(record, "placeholder")
            fresh = details_of(record, checks.glossary)
            details = fresh | old.details | {key: fresh[key] for key in ("flags", "terms")}
            state: Any = "approved" if approved else "edited"
            new = replace(old, translation=text, state=state, pending=False, details=details)
            others = self._affected(document, direction, new, corrected=text != old.translation)
            saved, *_ = self.store.put(document, [new, *others])
        if any(other.pending for other in others) or document in self.drafts.errors:
            self.drafts.wake(document)
        return saved

    def _affected(
        self, document: str, direction: Direction | None, row: Sentence, corrected: bool
    ) -> list[Sentence]:
        """Returns the repeats with the correction, and the sentences to translate again."""
        store, sources = self.store, self.store.machine_sources(document)
        sources.pop(row.position, None)
        repeats = [position for position, source in sources.items() if source == row.source]
        changed: dict[int, Sentence] = {}
        # A mere approval leaves repeats alone, as their own context may call for other words.
        before = store.source_before(document, row)
        for position in repeats if corrected else ():
            repeat = store.sentence(document, position)
            if contradicts(row.annotation, repeat.annotation):
                continue
            details = row.details | {"origin": "memory", "confidence": 1.0, "match": None}
            details["other_context"] = store.source_before(document, repeat) != before
            changed[position] = replace(
                repeat, translation=row.translation, pending=False, details=details
            )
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
        glosses = {row.source: row.translation or "" for row in rows if row.state == "phrase"}
        targets = collections.defaultdict[str, collections.deque[Target]](collections.deque)
        for row in rows:
            review = row.state if row.state == "edited" or row.state == "approved" else None
            targets[row.source] += [Target(row.translation or "", review)] * (row.state != "phrase")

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


def _check_edit(row: Sentence, text: str, lang: str, revision: int | None, force: bool) -> None:
    if row.state == "kept":
        raise Refusal(
            409,
            "The file has this translation already, and keeps it. To change it, upload the file "
            "with the option to translate such units again.",
        )
    if row.state != "machine" and revision is not None and revision < row.revision:
        message = f"Someone else has changed this translation to: {row.translation}"
        raise Refusal(409, message, revision=row.revision)
    if not text:
        raise Refusal(422, "The translation is empty.")
    syntaxes = row.annotation.syntaxes
    source, translation = (as_asked(own, syntaxes, lang)[0] for own in (row.source, text))
    if not force and (problem := _broken_markup(source, translation, syntaxes)):
        raise Refusal(422, problem, can_force=True)


def _broken_markup(source: str, translation: str, syntaxes: Syntaxes) -> str:
    """Describes how a translation's placeholders, addresses and tags differ from its source's."""
    wanted, found = find_items(source, syntaxes), find_items(translation, syntaxes)
    ours, theirs = (
        count_items(items, "placeholder", "address", "tag", "syntax") for items in (wanted, found)
    )
    problems = [
        f"{label}: {' '.join(items.elements())}."
        for label, items in (("Missing", ours - theirs), ("Not in the source", theirs - ours))
        if items
    ]
    if problems:
        return " ".join(problems)
    order = [item.text for item in unnumbered(wanted)]
    if order != [item.text for item in unnumbered(found)]:
        return f"These must keep their order: {' '.join(order)}."
    return "The tags no longer open and close in pairs." * (_pairs(found) < _pairs(wanted))


def _pairs(items: Sequence[Item]) -> int:
    """Counts the tags that close the latest open one."""
    tags = [m for item in items if item.kind == "tag" and (m := _TAG_NAME.match(item.text))]
    closed, unclosed, count = {tag[2] for tag in tags if tag[1]}, list[str](), 0
    for tag in tags:
        if not tag[1] and tag[2] in closed and not tag.string.endswith("/>"):
            unclosed.append(tag[2])
        elif tag[1] and unclosed[-1:] == [tag[2]]:
            unclosed.pop()
            count += 1
    return count
