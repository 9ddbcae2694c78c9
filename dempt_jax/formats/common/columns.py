"""Finds the wanted text among a file's columns, by their names."""

import functools
import re
from collections.abc import Callable, Sequence

from dempt_jax.errors import DemptError
from dempt_jax.formats.common.pieces import Side
from dempt_jax.text.languages import LANGUAGES, bare_language, closest_code, language_name, names_of

#: The column that gets the translation, and the one that does if the user has filled the first.
HYPOTHESIS, OWN_HYPOTHESIS = "hypothesis", "dempt_hypothesis"
#: The name for a column of numbers in a table without a header.
ID = "id"

_ROLES = {
    "source": ("source", "src", "original"),
    "target": ("target", "tgt", "trg", "reference", "ref", "translation"),
    "hypothesis": ("dempthypothesis", HYPOTHESIS, "hyp", "mt", "output", "prediction"),
}
_DOCUMENT = ("document", "doc", "documentid", "docid", "docname", "talkid", "article", "articleid")
_IDS = (ID, "key", "index", "line", "segid", "segmentid", "sentid")
_OTHER = (*_IDS, "domain", "label", "context", "locale", "comment", "note", "notes", "count", "")
#: Words that add nothing to a column's name, unless they are all of it.
_FILLERS = "text", "sentence", "sentences", "string", "term"
#: The columns in which each row states its own languages, such as `src_lang`.
_STATED = {
    name + ending: role
    for role in ("source", "target")
    for name in _ROLES[role]
    for ending in ("lang", "language", "locale")
}
_TAG = re.compile(r"[a-z]{2,3}([-_]([a-z]{2}|[a-z]{4}|\d{3}))*")
_CODES = {name.lower(): code for code, name in LANGUAGES.items()}


def count_names(cells: Sequence[str], side: Side) -> int:
    """Counts the cells of a row that are likely to be columns' names.

    A row that says the same thing twice, as `document, document` does, is a translation instead.
    """
    if any(_languages_in_words(cells, side)):
        return 2
    meanings = [meaning for cell in cells if (meaning := _meaning(cell, side))]
    meanings += ["key"] * (
        len(cells) > 1 and cells[0].strip().lower() in (ID, "key") and not meanings
    )
    if len(meanings) > 1 and len(set(meanings)) == 1:
        return 0
    if len(meanings) == 1 and meanings[0] in LANGUAGES and _languages(side):
        return int(meanings[0] in _languages(side))  # Else `no` or `it` is just a word.
    return len(meanings)


def is_known(name: str, side: Side) -> bool:
    """Whether a cell with this text is likely to be a column's name."""
    return _meaning(name, side) is not None


def text_column(names: Sequence[str], side: Side, file: str, advice: str | None = None) -> int:
    """Returns the index of the column that holds the side's text, or raises if that is unclear.

    It tries the name after `#`, a hypothesis column, the language, the role, and then elimination.
    """
    if side.column:
        return _named(names, side.column, file, "after #")
    keys, languages = [*map(_key, names)], [_language(name, side) for name in names]
    if not set(_languages(side)) <= set(languages):
        languages = [
            a or b for a, b in zip(languages, _languages_in_words(names, side), strict=True)
        ]
    role = "source" if side.role == "source" else "target"
    lang, other = side.lang, side.target_lang if role == "source" else side.source_lang
    not_text = {*_DOCUMENT, *_OTHER, *_STATED, *_ROLES[HYPOTHESIS]}
    not_text.add(_key(side.options.document_column))
    texts = [i for i, key in enumerate(keys) if key not in not_text]
    rankings = (
        [i for i, name in enumerate(names) if side.role == HYPOTHESIS and name == OWN_HYPOTHESIS],
        [i for i, key in enumerate(keys) if side.role == HYPOTHESIS and key in _ROLES[HYPOTHESIS]],
        [i for i, key in enumerate(keys) if lang and key == _key(lang)],
        _in_language(names, languages, lang, file) if lang else [],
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
        if len(texts) == 2 and side.guess_column:
            return texts[role == "target"]
    wanted = f"{role} ({lang})" if lang else role
    example = f"{file}#{names[texts[0] if texts else 0] or 1}"
    raise DemptError(
        f"{file}: cannot tell which column is the {wanted}. It has: {', '.join(names)}. "
        + (advice or f"Name one after the file, as in '{example}'.")
    )


def target_column(names: Sequence[str], side: Side, file: str) -> int | None:
    """Returns the column that is named for the target language or for translations, if any."""
    languages = [_language(name, side) for name in names]
    by_language = _in_language(names, languages, side.target_lang, file) if side.target_lang else []
    by_role = [i for i, name in enumerate(names) if _key(name) in ("target", "translation")]
    return next(iter(by_language or by_role), None)


def document_column(names: Sequence[str], side: Side, file: str) -> int | None:
    """Returns the index of the column of document ids, if there is one."""
    if side.options.document_column:
        return _named(names, side.options.document_column, file, "in --document-column")
    return next((i for i, name in enumerate(names) if _key(name) in _DOCUMENT), None)


def language_check(names: Sequence[str], side: Side) -> Callable[[Sequence[object], str], None]:
    """Returns a function that refuses a row, at a place, if it states other languages."""
    wanted = {"source": side.source_lang, "target": side.target_lang}
    stating = [
        (i, wanted[_STATED[key]]) for i, key in enumerate(map(_key, names)) if key in _STATED
    ]

    def check(values: Sequence[object], place: str) -> None:
        for index, lang in stating:
            stated = _language(str(values[index]).lower(), side)
            if lang and stated and stated != bare_language(lang):
                raise DemptError(
                    f"{place}: {names[index]} is {values[index]}, not {lang}. A file has one "
                    "language pair. Split it by language, or rename that column."
                )

    return check


def _in_language(
    names: Sequence[str], languages: Sequence[str | None], lang: str, file: str
) -> list[int]:
    """Returns the column in a language, if any. Of several, the region or script decides."""
    own = {names[i].strip(): i for i, code in enumerate(languages) if code == bare_language(lang)}
    if len(own) < 2:
        return list(own.values())
    if all(_TAG.fullmatch(name.lower()) for name in own):
        has_region = lang != bare_language(lang)
        return [own[(has_region and closest_code(lang, own)) or next(iter(own))]]
    if exact := [
        i for name, i in own.items() if name.lower() in (lang.lower(), language_name(lang).lower())
    ]:
        return exact
    raise DemptError(
        f"{file} has several columns in {lang}: {', '.join(own)}. Name the right one {lang}."
    )


def _languages_in_words(names: Sequence[str], side: Side) -> list[str | None]:
    """Returns the language in each short name such as `title_fr`, if the side's two are found so.

    One alone may be chance, as in `en route`.
    """
    words = (re.findall(r"[^\W_]+", name) for name in names)
    codes = (
        {_language(w, side) for w in own if len(own) <= 3} & {*_languages(side)} for own in words
    )
    found = [own.pop() if len(own) == 1 else None for own in codes]
    return found if len(set(found) - {None}) == 2 else [None] * len(names)


def _named(names: Sequence[str], wanted: str, file: str, place: str) -> int:
    """Finds the column that the user named: exactly, by normalised name, or by number from 1."""
    for candidates in (names, [*map(_key, names)], [str(n + 1) for n in range(len(names))]):
        for spelling in (wanted, _key(wanted)):
            if spelling in candidates:
                return candidates.index(spelling)
    raise DemptError(
        f"{file} has no column {wanted}. Give one of these {place}: {', '.join(names)}."
    )


def _meaning(name: str, side: Side) -> str | None:
    """Returns what a column's name stands for, or `None` if it is not known as one."""
    if code := _language(name, side):
        return name.strip().lower() if re.search(r"[-_(]", name) else code  # With any region.
    given = side.column, side.options.document_column, side.source_lang, side.target_lang
    roles = (role for names in _ROLES.values() for role in names)
    known = *roles, *_DOCUMENT, "text", "sentence", *map(_key, filter(None, given))
    is_name = re.fullmatch(r"\w[\w -]*", name.strip()) and not name.strip().isdigit()
    return _key(name) if is_name and _key(name) in known else None


def _key(name: str | None) -> str:
    """Normalises a column's name: `Source text` and `source_sentence` give `source`."""
    words = re.findall(r"[^\W_]+", (name or "").lower())
    return "".join([w for w in words if w not in _FILLERS] or words)


def _languages(side: Side) -> tuple[str, ...]:
    return tuple(bare_language(code) for code in (side.source_lang, side.target_lang) if code)


def _language(name: str, side: Side) -> str | None:
    """Returns the code of the language that a column is named for.

    That may be by a tag such as `fr-CA`, or a name such as `French (France)`. The side's own
    languages are also known by their three-letter codes, and their names in other languages.
    """
    written = re.sub(r"(?i)^(text|sentence)[ _]|[ _](text|sentence)$|\s*\(.*\)$", "", name.strip())
    name, own = written.lower(), _languages(side)
    if _TAG.fullmatch(name) and name != ID:
        code = bare_language(name)
        is_word = written.istitle() and written.isalpha()  # Such as `Hi` or `No`.
        if code in own or (code in LANGUAGES and not is_word):
            return code
        name = code
    return _CODES.get(name) or (_own_names(own).get(name) if 2 < len(name) < 30 else None)


@functools.cache
def _own_names(languages: tuple[str, ...]) -> dict[str, str]:
    return {name: code for code in languages for name in names_of(code)}
