"""What is protected in any text: the usual placeholders, addresses, tags and emoji."""

from dempt_jax.text.languages import UNSPACED

# In a script without spaces an address runs into the sentence, so such letters count only where a
# part of its path starts.
_IN_ADDRESS = rf"[^\s<>{UNSPACED}\u3000-\u303f\uff00-\uffef]|(?<=[/=#_])[{UNSPACED}]++"
#: A regular expression for a web or mail address.
ADDRESS = (
    rf"(?:https?://|www\.)(?:{_IN_ADDRESS}){{1,2000}}(?<![.,;:!?)\]*_~'\"»”`])"
    r"|(?<![A-Za-z0-9])[A-Za-z0-9][A-Za-z0-9._+-]{0,63}@[A-Za-z0-9.-]{1,99}\.[A-Za-z]{2,24}"
)

# Code in backticks, doubled or not, and in GNU's quotes, which close with an apostrophe.
_CODE = r"``\S.{0,500}?``(?!`) | `[^`'\s]{1,60}'(?!\w) | `[^`]{1,200}`"
_PLACEHOLDER = r"""
    \{\{\{[^{}]{0,200}\}\}\} | \$?\{\{[^{}]{0,200}\}\} | \{%[^{}]{0,200}%\} | <%[^<>]{0,200}%>
  | [$%#]?\{[\w.\[\]-]{0,60}(?:[!:,][^{}]{0,60})?\}             # {0}, ${name}, {n, number}
  | %% | \\[nt] | (?<!\w)v\d+(?:\.\d+)+(?!\w)                   # Escapes, and versions
  | (?<!\d)%[A-Za-z][a-z_]{2,40}% | %[A-Z][A-Z_]{1,40}% | %\#@\w{1,60}@  # %count%, %#@files@
  | (?<!\w)\$[A-Za-z_][A-Za-z0-9_]{0,40}                        # $user
  | %(?:\d{1,2}\$|\(\w{1,60}\))(?&printf)[A-Za-z@]              # %1$s, %(name)s
"""
_IN_TURN = r"""
    (?<![\d%])%(?P<printf>[-+\#0]?(?:\*|\d{0,3})(?:\.(?:\*|\d{1,2}))?(?:hh?|ll?|[zjL])?)
    (?:[sdifuxXcgrp@](?:(?![A-Za-z])|(?=x%))|<PRI\w{2,12}>)     # %s, but not 5%d'eau
"""
_TAG = r"""
    </?[A-Za-z0-9][\w:.-]{0,40}
    (?:\s+[\w:.-]+\s*=\s*(?:"[^"]{0,2000}"|'[^']{0,2000}'|[^\s<>"']{1,2000})){0,50}\s*/?>
"""
# Signs such as © and ™ are text unless a selector makes them emoji.
_EMOJI = r"(?=\p{Emoji_Presentation}|\p{Emoji}[\uFE0F\u20E3\p{Emoji_Modifier}])\X"

COMMON = (
    rf"(?P<placeholder>(?x:{_CODE}|{_PLACEHOLDER}))|(?P<in_turn>(?x:{_IN_TURN}))"
    rf"|(?P<address>{ADDRESS})|(?P<tag>(?x:{_TAG}))|(?P<emoji>{_EMOJI})"
)
