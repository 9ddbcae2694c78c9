"""A reviewer's edit of one row: whether it is accepted, and what the row then is."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import regex

from dempt_jax.formats.review.schema import Sentence
from dempt_jax.markup.pins import Ranges
from dempt_jax.server.drafts import details_of
from dempt_jax.server.errors import Refusal
from dempt_jax.text.documents import clean
from dempt_jax.text.protected import Syntaxes, as_asked, count_items, find_items, unnumbered
from dempt_jax.text.syntax.item import Item
from dempt_jax.translation.checks import Checks, lacks_verbatim
from dempt_jax.translation.records import Record, with_flags

_TAG_NAME = regex.compile(r"<(/?)([\w:.-]+)")
#: The keys of a row's details that only its review has.
OF_THE_REVIEW = "unreviewed", "saved_by", "spans"


@dataclass(frozen=True)
class Edit:
    translation: str
    approved: bool = False
    #: The row's, as the reviewer saw it. A later change by someone else is then not overwritten.
    revision: int | None = None
    #: Accepts placeholders that differ from the source's.
    force: bool = False
    spans: Ranges = ()
    #: Who saves, and how many saves that editor has begun. An answer may be lost, or a save late.
    editor: str | None = None
    sequence: int = 0

    def follows_own_save(self, row: Sentence) -> bool:
        return self.editor is not None and row.details.get("saved_by", [None])[0] == self.editor

    def is_outdated(self, row: Sentence) -> bool:
        """Whether the same editor has made a later save, which arrived first."""
        return self.follows_own_save(row) and self.sequence < row.details["saved_by"][1]


def unreviewed(row: Sentence) -> Sentence:
    """Returns a row as it was before its first edit or approval."""
    return replace(row, **row.details.get("unreviewed", {}))


def edited(row: Sentence, edit: Edit, checks: Checks, has_moved_spans: bool) -> Sentence:
    """Returns the row after an edit. One that undoes all earlier ones leaves no trace."""
    text, original = edit.translation, unreviewed(row)
    is_known = original.state in ("machine", "draft") and original.translation is not None
    if is_known and text == original.translation and not edit.approved and not has_moved_spans:
        return replace(original, details=original.details | _signed(edit))
    flags = checks.flags(clean(row.source), text, annotation=row.annotation)
    record = Record(source=row.source, translation=text, flags=flags)
    if lacks_verbatim(text, row.annotation.verbatim):
        record = with_flags(record, "placeholder")
    fresh = details_of(record, checks.glossary)
    details = fresh | row.details | {key: fresh[key] for key in ("flags", "terms")} | _signed(edit)
    if edit.spans or text != row.translation:
        details["spans"] = edit.spans
    if is_known:
        before = {key: getattr(original, key) for key in ("translation", "state", "details")}
        details["unreviewed"] = before
    state: Any = "approved" if edit.approved else "edited"
    return replace(row, translation=text, state=state, pending=False, details=details)


def _signed(edit: Edit) -> dict[str, Any]:
    return {"saved_by": [edit.editor, edit.sequence]}


def check_edit(row: Sentence, edit: Edit, lang: str) -> None:
    """Refuses an edit that would overwrite someone's work, or break the file."""
    if row.state == "kept":
        raise Refusal(
            409,
            "The file has this translation already, and keeps it. To change it, upload the file "
            "with the option to translate such units again.",
        )
    is_stale = edit.revision is not None and edit.revision < row.revision
    is_same = edit.translation == row.translation and edit.approved == (row.state == "approved")
    is_reviewed = row.state in ("edited", "approved")
    if is_stale and is_reviewed and not is_same and not edit.follows_own_save(row):
        deed = " and approved it" * (row.state == "approved")
        message = f"Someone else has changed this translation{deed}: {row.translation}"
        raise Refusal(409, message, revision=row.revision)
    if not edit.translation:
        raise Refusal(422, "The translation is empty.")
    syntaxes = row.annotation.syntaxes
    source, text = (as_asked(own, syntaxes, lang)[0] for own in (row.source, edit.translation))
    is_taken_back = edit.translation == unreviewed(row).translation and not edit.approved
    if not (edit.force or is_taken_back) and (problem := _broken_markup(source, text, syntaxes)):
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
