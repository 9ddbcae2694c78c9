"""Reads `dempt.toml`, and lists the outputs that it asks for."""

import glob
import os
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from dempt_jax.errors import DemptError
from dempt_jax.files import explain_errors
from dempt_jax.text.languages import standard_code

FILE = "dempt.toml"

_LANG = "{lang}"
_WILDCARD = re.compile(r"(\*\*/|\*)")


class Output(NamedTuple):
    """A translated file. Both paths are relative to the project, with forward slashes."""

    path: str
    source: str
    lang: str


@dataclass(frozen=True)
class Pattern:
    """Where some sources are and where their translations go, with the same wildcards."""

    source: str
    target: str
    #: What stands for `{lang}`, for the languages whose code does not.
    names: Mapping[str, str]

    def filled(self, pattern: str, lang: str) -> str:
        return pattern.replace(_LANG, self.names.get(lang, lang))

    def wildcards_in(self, path: str, pattern: str, lang: str) -> tuple[str, ...] | None:
        """Returns what a path has for each wildcard, if it fits the pattern."""
        meanings = {"**/": "((?:[^/]+/)*)", "*": "([^/]*)"}
        parts = _WILDCARD.split(self.filled(pattern, lang))
        found = re.fullmatch("".join(meanings.get(p) or re.escape(p) for p in parts), path)
        return found.groups() if found else None

    def output(self, wildcards: Sequence[str], lang: str) -> str:
        values = iter(wildcards)
        return _WILDCARD.sub(lambda _: next(values), self.filled(self.target, lang))


@dataclass(frozen=True)
class Project:
    """The contents of `dempt.toml`, which is in the current folder."""

    source_lang: str
    target_langs: Sequence[str]
    patterns: Sequence[Pattern]
    #: Options of `decode`, with underscores.
    decode: Mapping[str, Any]

    @classmethod
    def read(cls) -> "Project":
        advice = "It describes the project. Run this in the folder that has it."
        with explain_errors("read", Path(FILE), advice):
            content = Path(FILE).read_bytes()
        try:
            return _project(tomllib.loads(content.decode("utf-8-sig")))
        except (ValueError, DemptError) as error:
            raise DemptError(f"{FILE}: {error}") from None

    def outputs(self) -> list[Output]:
        """Lists each source's output in each language, sorted by language and path."""
        outputs: dict[str, Output] = {}
        for pattern in self.patterns:
            sources = list(self._sources(pattern))
            if not sources:
                named = pattern.filled(pattern.source, self.source_lang)
                raise DemptError(f"{FILE}: no file matches {named}. Mend it, or take it out.")
            for source, wildcards in sources:
                for lang in self.target_langs:
                    output = Output(pattern.output(wildcards, lang), source, lang)
                    if (other := outputs.setdefault(output.path, output)) != output:
                        raise DemptError(
                            f"{FILE}: {output.path} would be both {other.source} in {other.lang} "
                            f"and {source} in {lang}."
                        )
        sources_read = {os.path.realpath(output.source) for output in outputs.values()}
        for path in outputs:
            if (real := os.path.realpath(path)) in sources_read:
                raise DemptError(f"{FILE}: the output {path} is also a source.")
            if not Path(real).is_relative_to(Path.cwd().resolve()):
                raise DemptError(f"The output {path} leads out of the project, through a link.")
        return sorted(outputs.values(), key=lambda output: (output.lang, output.path))

    def language_of(self, path: str) -> str | None:
        """Returns the language of a path that fits an output's pattern, even without a source."""
        fitting = (
            lang
            for pattern in self.patterns
            for lang in self.target_langs
            if pattern.wildcards_in(path, pattern.target, lang) is not None
        )
        return next(fitting, None) if _is_within(path) else None

    def _sources(self, pattern: Pattern) -> Iterator[tuple[str, tuple[str, ...]]]:
        """Yields each source with its wildcards' values. Hidden files and outputs are none."""
        parts = _WILDCARD.split(pattern.filled(pattern.source, self.source_lang))
        escaped = "".join(part if n % 2 else glob.escape(part) for n, part in enumerate(parts))
        for path in sorted(Path(name).as_posix() for name in glob.iglob(escaped, recursive=True)):
            wildcards = pattern.wildcards_in(path, pattern.source, self.source_lang)
            is_output = bool(wildcards and self.language_of(path))
            if wildcards is not None and os.path.isfile(path) and not is_output:
                yield path, wildcards


def _project(given: dict[str, Any]) -> Project:
    _check_keys(given, "source_lang", "target_langs", "files", "names", "decode")
    source, targets = _get(given, "source_lang", str), _get(given, "target_langs", list)
    if not targets or not all(isinstance(code, str) for code in targets):
        raise DemptError('target_langs must be a list of codes, such as ["de", "pt-BR"].')
    if len({*map(standard_code, [source, *targets])}) <= len(targets):
        raise DemptError("source_lang and target_langs have one language twice.")
    names = _names(given, [source, *targets])
    patterns = [_pattern(entry, names, [source, *targets]) for entry in _get(given, "files", list)]
    return Project(source, targets, patterns, _get(given, "decode", dict, {}))


def _pattern(entry: Any, names: Mapping[str, str], langs: Sequence[str]) -> Pattern:
    entry = entry if isinstance(entry, dict) else {"target": entry}
    _check_keys(entry, "source", "target", "names")
    target = _get(entry, "target", str)
    source, target = (
        PurePosixPath(p).as_posix() for p in (_get(entry, "source", str, target), target)
    )
    pattern = Pattern(source, target, {**names, **_names(entry, langs)})
    if _LANG not in target:
        raise DemptError(f"{target} needs {_LANG} where the language goes.")
    if re.search(r"\*\*(?!/)", f"{source} {target}"):
        raise DemptError(f"{target}: ** stands only for folders. For all files, write **/*.")
    if _WILDCARD.findall(source) != _WILDCARD.findall(target):
        raise DemptError(f"{source} and {target} must have the same wildcards: * or **/.")
    if not all(_is_within(pattern.filled(p, lang)) for p in (source, target) for lang in langs):
        raise DemptError(f"{target} and its source must be within the project's folder.")
    return pattern


def _names(table: Mapping[str, Any], langs: Sequence[str]) -> dict[str, str]:
    names = _get(table, "names", dict, {})
    for code, name in names.items():
        if code not in langs or not isinstance(name, str) or "*" in name:
            raise DemptError(f"names.{code} must map one of the project's languages to a name.")
    return dict(names)


def _is_within(path: str) -> bool:
    return not Path(path).is_absolute() and ".." not in Path(path).parts


def _check_keys(table: Mapping[str, Any], *known: str) -> None:
    if unknown := table.keys() - {*known}:
        raise DemptError(f"{min(unknown)} is no key here. Keys: {', '.join(known)}.")


def _get(table: Mapping[str, Any], key: str, kind: type, default: Any = None) -> Any:
    if not isinstance(value := table.get(key, default), kind):
        name = {"str": "text", "list": "a list", "dict": "a table"}[kind.__name__]
        raise DemptError(f"{key} must be {name}." if key in table else f"{key} is missing.")
    return value
