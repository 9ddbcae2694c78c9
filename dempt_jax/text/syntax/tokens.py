"""The syntaxes that are only tokens, with no structure between them."""

from dempt_jax.text.syntax.item import Syntax

_CONVERSION = r"""
    [-+\#0']*(?:\*(?:\d+\$)?|\d*)(?:\.(?:\*(?:\d+\$)?|\d*))?
    (?:<PRI\w{2,12}>|(?:hh?|ll?|[zjtLq])?[A-Za-z@])
"""
#: C's, Python's and their like, in a message that is known to be one.
PRINTF = Syntax(
    rf"(?P<placeholder>%%|%m|%(?:\d+\$|\(\w+\)|<\w+>){_CONVERSION})|(?P<in_turn>%{_CONVERSION})",
    overrides=True,
)
QT = Syntax(r"(?P<placeholder>%L?(?:\d{1,2}|n))", overrides=True)
#: What a percent sign opens in a message that does not say which syntax it has.
PERCENT = Syntax(
    r"""(?<![\d%])(?P<placeholder>
        %[A-Za-z]\w{1,40}%                     # Symfony
      | %\d{1,2}\$\#@\w{1,60}@ | %arg\b        # Xcode
      | %L?[1-9](?![\d$])                      # Qt
      | %<\w{1,60}>[\d.]*[a-z]                 # Ruby
      | %[-_0^:]?[A-Za-z](?![A-Za-z])          # strftime
    )"""
)
#: Padding between columns. Two spaces count only after an option, as prose has them by mistake.
PADDING = r"[ ]*\t[ \t]*|[ ]{3,}|(?<=(?<![^\s>])-\S{1,60})[ ]{2}"
COMMAND_LINE = Syntax(
    rf"""(?P<syntax>{PADDING})
      | (?<![^\s(\[,/|>'"‘“«„])(?P<placeholder>
        --[A-Za-z][A-Za-z0-9_-]*(?:\[=[^\s\]]+\]|=[^\s,;'"’”»)]*[^\s,;.'"’”»)])?
      | -(?:[A-Za-z]|[a-z]{{2}})(?![\w'’-])
    )"""
)
#: Laravel's and Chrome's names, i18next's and Vue's references, and the bar between plurals.
WEB_FRAMEWORKS = Syntax(
    r"""(?P<placeholder>
        (?<![^\s(\[>|'"‘“«„]):[A-Za-z][a-z_]{1,30}(?![\w:])
      | \$[A-Za-z_]\w{0,40}\$ | \$t\([^()]{1,200}\) | @(?:\.\w+)?:[\w.]*\w
    ) | (?P<syntax>(?:\||^(?=[{\[\]][^|]*\|))(?:\{\d+\}(?=[ ])|[\[\]]-?\w+,[\w*]+[\[\]])?(?<=.))""",
    overrides=True,
    escape=lambda text: text.replace("|", "/"),
)
#: What HTML has besides the tags that any text may have.
HTML = Syntax(
    r"""(?P<syntax><!--.{0,2000}?-->)
      | (?P<placeholder>&(?:[A-Za-z][A-Za-z0-9]{1,31}|\#\d{1,7}|\#[xX][0-9A-Fa-f]{1,6});)
      | (?P<tag><[A-Za-z][\w-]{0,40}(?=[^<>]{0,2000}(?:=|\s(?:checked|disabled|open|controls)\b))
        (?:\s+[\w:.@-]+(?:\s*=\s*(?:"[^"]{0,2000}"|'[^']{0,2000}'|[^\s<>"']{1,2000}))?){1,50}\s*/?>)"""
)
