"""Other people's readers. Each raises for a broken file, and returns what translating must keep."""

import collections
import json
import re
import shutil
import subprocess
import zipfile
from xml.etree import ElementTree

import polib
import pptx
import pyicumessageformat
import ruamel.yaml

_FORM = re.compile(r"[_/](?:zero|one|two|few|many|other)$")
_ARGUMENT = re.compile(r"\{\{[^{}]+\}\}|%?\{\w+\}|%\d\$[sd]")


def leaves_of(tree, path=""):
    """Yields each value of nested dicts and lists, with its path."""
    if not isinstance(tree, dict | list):
        yield path, tree
        return
    for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree):
        yield from leaves_of(value, f"{path}/{key}")


def _keys(pairs):
    """A plural's forms count as one key. Any other string keeps its arguments."""

    def kept(path, value):
        if not isinstance(value, str):
            return value
        return None if _FORM.search(path) else {*_ARGUMENT.findall(value)}

    return {_FORM.sub("", path): kept(path, value) for path, value in pairs}


def _json(path):
    return _keys(leaves_of(json.loads(path.read_bytes())))


def _arb(path):
    def names(parts):
        for part in (part for part in parts if isinstance(part, dict)):
            yield part["name"]
            options = part.get("options", {}).values()
            yield from (name for option in options for name in names(option))

    parser, messages = pyicumessageformat.Parser({}), json.loads(path.read_bytes())
    messages.pop("@@locale", None)
    # Flutter takes an apostrophe for text.
    return {
        key: value if key[0] == "@" else {*names(parser.parse(value.replace("'", "")))}
        for key, value in messages.items()
    }


def _yaml(path):
    (tree,) = ruamel.yaml.YAML(typ="safe").load(path).values()
    return _keys(leaves_of(tree))


def _android(path):
    if shutil.which("aapt2"):
        (folder := path.parent / "res/values").mkdir(parents=True, exist_ok=True)
        resources = shutil.copy(path, folder / "strings.xml")
        subprocess.run(["aapt2", "compile", "--legacy", resources, "-o", folder], check=True)
    return [
        (own.attrib, own.tag == "plurals" or collections.Counter(child.tag for child in own.iter()))
        for own in ElementTree.parse(path).getroot()
    ]


def _epub(path):
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if name.endswith(("html", "opf", "ncx"))]
        roots = (ElementTree.fromstring(archive.read(name)) for name in names)
        elements = (
            collections.Counter((e.tag, e.get("id"), e.get("href")) for e in root.iter())
            for root in roots
        )
        first = archive.infolist()[0]
        return first.filename, first.compress_type, dict(zip(names, elements, strict=True))


def _pptx(path):
    def shapes(slide):
        return [
            (shape.name, shape.has_text_frame and len(shape.text_frame.paragraphs))
            for shape in slide.shapes
        ]

    return [*map(shapes, pptx.Presentation(path).slides)]


def _po(path):
    """Of a translated catalogue, it returns the marks of the translations."""

    def marks(entry):
        text = entry.msgstr or entry.msgid
        is_label = re.fullmatch(r"(?:[A-Z][A-Za-z ]*)?[&_][A-Za-z][A-Za-z .…:]{0,40}", entry.msgid)
        keys = re.findall(r"[&_]\w", re.sub("&&|__", "", text))
        options = re.findall(r"(?<![\w-])--[a-z][a-z-]+[a-z]", entry.msgid)
        roles = re.findall(r"``.+?``(?!`)|:\w+:`|<[^<>`]+>`", entry.msgid)
        return bool(is_label and keys), [mark for mark in options + roles if mark in text]

    if path.suffix == ".po":
        subprocess.run(["msgfmt", "--check", "--use-fuzzy", "-o", f"{path}.mo", path], check=True)
    return [(entry.msgid, marks(entry)) for entry in polib.pofile(str(path))]


READERS = {
    ".json": _json,
    ".arb": _arb,
    ".yml": _yaml,
    ".xml": _android,
    ".epub": _epub,
    ".pptx": _pptx,
    ".pot": _po,
}
