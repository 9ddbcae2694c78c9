"""Finds the wanted text among a file's columns, by their names."""

import re
from collections.abc import Sequence

from dempt_jax.errors import DemptError
from dempt_jax.formats.common.pieces import Side
from dempt_jax.text.languages import LANGUAGES, bare_language

HYPOTHESIS = "hypothesis"

_ROLES = {
    "source": ("source", "src", "original"),
    "target": ("target", "tgt", "trg", "reference", "ref", "translation"),
    "hypothesis": (HYPOTHESIS, "hyp", "mt", "output", "prediction"),
}
_DOCUMENT = ("document", "doc", "documentid", "docid", "docname", "talkid", "article", "articleid")
_OTHER = ("id", "index", "line", "segid", "segmentid", "sentid", "domain", "")
_CODES = {name.lower(): code for code, name in LANGUAGES.items()}


def is_known(name: str, side: Side) -> bool:
    """Whether a cell with this text is likely to be a column's name."""
    given = side.column, side.options.document_column, side.source_lang, side.target_lang
    roles = (role for names in _ROLES.values() for role in names)
    if _key(name) in (*roles, *_DOCUMENT, "text", "sentence", *map(_key, filter(None, given))):
        return bool(re.fullmatch(r"\w[\w -]*", name.strip())) and not name.strip().isdigit()
    return _language(name) is not None


def text_column(names: Sequence[str], side: Side, file: str) -> int:
    """Returns the index of the column that holds the side's text, or raises if that is unclear.

    It tries the name after `#`, a hypothesis column, the language, the role, and then elimination.
    """
    if side.column:
        return _named(names, side.column, file, "after #")
    keys, languages = [*map(_key, names)], [*map(_language, names)]
    role = "source" if side.role == "source" else "target"
    lang, other = side.lang, side.target_lang if role == "source" else side.source_lang
    not_text = *_DOCUMENT, *_OTHER, *_ROLES[HYPOTHESIS], _key(side.options.document_column)
    texts = [i for i, key in enumerate(keys) if key not in not_text]
    rankings = (
        [i for i, key in enumerate(keys) if side.role == HYPOTHESIS and key in _ROLES[HYPOTHESIS]],
        [i for i, key in enumerate(keys) if lang and key == _key(lang)],
        [i for i, code in enumerate(languages) if lang and code == bare_language(lang)],
        [i for wanted in _ROLES[role] for i, key in enumerate(keys) if key == wanted],
    )
    if matches := next(filter(None, rankings), None):
        return matches[0]
    if not (lang and any(languages)):  # Else the columns are in other languages.
        rest = [i for i in texts if not other or languages[i] != bare_language(other)]
        if (
            len(rest) == 1
            and keys[rest[0]] not in _ROLES["target" if role == "source" else "source"]
        ):
            return rest[0]
        if len(texts) == 2:
            return texts[role == "target"]
    wanted = f"{role} ({lang})" if lang else role
    raise DemptError(
        f"{file}: cannot tell which column is the {wanted}. It has: {', '.join(names)}. "
        f"Name one after the file, as in '{file}#{names[texts[-1] if texts else 0]}'."
    )


def document_column(names: Sequence[str], side: Side, file: str) -> int | None:
    """Returns the index of the column of document ids, if there is one."""
    if side.options.document_column:
        return _named(names, side.options.document_column, file, "in --document-column")
    return next((i for i, name in enumerate(names) if _key(name) in _DOCUMENT), None)


def _named(names: Sequence[str], wanted: str, file: str, place: str) -> int:
    """Finds the column that the user named: exactly, by normalised name, or by number from 1."""
    for candidates in (names, [*map(_key, names)], [str(n + 1) for n in range(len(names))]):
        for spelling in (wanted, _key(wanted)):
            if spelling in candidates:
                return candidates.index(spelling)
    raise DemptError(
        f"{file} has no column {wanted}. Give one of these {place}: {', '.join(names)}."
    )


def _key(name: str | None) -> str:
    """Normalises a column's name: `Source text` and `source_sentence` give `source`."""
    words = re.findall(r"[^\W_]+", (name or "").lower())
    return "".join([w for w in words if w not in ("text", "sentence", "sentences")] or words)


def _language(name: str) -> str | None:
    """Returns the code of the language that a column is named for, as by `fr-CA` or `French`."""
    name = re.sub(r"^(text|sentence)[ _]|[ _](text|sentence)$", "", name.strip().lower())
    if re.fullmatch(r"[a-z]{2}([-_]([a-z]{2}|[a-z]{4}|\d{3}))*", name) and name != "id":
        return bare_language(name) if bare_language(name) in LANGUAGES else None
    return _CODES.get(name)
