"""Finds the title and the description in a Markdown file's front matter."""

import functools
import json
import re
import tomllib
from collections.abc import Callable
from typing import NamedTuple

import yaml

from dempt_jax.formats.strings.yaml_file import find_strings

_KEYS = "title", "description"
_TOML = re.compile(rf"""^(?:{"|".join(_KEYS)})[ ]*=[ ]*("(?:[^"\\\n]|\\.)+"|'[^'\n]+')""", re.M)


class Value(NamedTuple):
    """A string, its range in the file, and a function that spells another in its place."""

    text: str
    start: int
    end: int
    spell: Callable[[str], str]


def texts_in(front_matter: str) -> list[Value]:
    """Lists the values that people read. Front matter that is not valid has none."""
    try:
        if front_matter.lstrip("\ufeff").startswith("+++"):
            spell = functools.partial(json.dumps, ensure_ascii=False)
            found = _TOML.finditer(front_matter.partition("\n[")[0])
            return [Value(tomllib.loads(f"a = {m[1]}")["a"], *m.span(1), spell) for m in found]
        members = (m for m in find_strings(front_matter)[0] if m.path in [*zip(_KEYS)])
        return [Value(member.value, member.start, member.end, member.spell) for member in members]
    except (yaml.YAMLError, tomllib.TOMLDecodeError):
        return []
