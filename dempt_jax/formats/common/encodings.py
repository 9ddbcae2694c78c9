"""Finds the encoding that a file states: by a byte order mark, or in its format's own way."""

import codecs
import re

import webencodings

from dempt_jax.config.schema import is_text_encoding

#: The byte order mark of UTF-32 starts with that of UTF-16, so it is tried first.
_MARKED = "utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be", "utf-8"
_XML = re.compile(rb"""\s*<\?xml[^>]*encoding=["']([\w.:-]+)""")
_GETTEXT = re.compile(
    rb"""(?:\s*#[^\n]*)*+\s*msgid ""\s*msgstr\s*(?:"[^\n]*\s*)*?"[^\n]*charset=([\w.:-]+)"""
)
_HTML_START = re.compile(rb"(?is)(?:\s|<\?[^>]*>|<!--.*?-->)*+<(?:!doctype\s+)?html[\s>]")
#: Comments are matched too, so that a `<meta>` in one is passed over.
_META = re.compile(rb"""(?is)<!--.*?-->|<meta\s[^<>]*?charset\s*=\s*["']?\s*([\w.:-]+)""")
_HTML_HEAD = 4096  # Bytes in which a page must state its encoding.


def marked_encoding(head: bytes) -> str | None:
    """Returns the encoding whose byte order mark opens the file, if one does."""
    return next((name for name in _MARKED if head.startswith("\ufeff".encode(name))), None)


def declared_encoding(head: bytes, is_html: bool = False) -> str | None:
    """Returns the encoding that XML, HTML or a gettext catalogue declares in its first bytes.

    `is_html` says that the file is a page even if it does not open like one.
    """
    found = _XML.match(head) or _GETTEXT.match(head)
    label = found[1].decode() if found else ""
    if is_html or _HTML_START.match(head[:_HTML_HEAD]):
        label = next(filter(None, _META.findall(head[:_HTML_HEAD])), b"").decode() or label
        known = webencodings.lookup(label)  # To a browser, `iso-8859-1` means `windows-1252`.
        label = known.codec_info.name if known else ""
    # A declaration that could be read as ASCII is not in UTF-16, whatever it says.
    if is_text_encoding(label) and "a".encode(label) == b"a":
        return codecs.lookup(label).name
    return None
