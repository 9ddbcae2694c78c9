"""The values of `prompt.template` and `--template`."""

import re

from dempt_jax.errors import DemptError
from dempt_jax.files import as_path, explain_errors

#: The plain cues of models and runs that do not record a template. Their languages have no region
#: or script, and no space comes before a line break.
PLAIN_V1 = "plain-v1"
#: The plain cues, with target context as running text. It is for prompting only.
PARAGRAPH = "paragraph"
#: The default translator's: a chat model continues a bilingual document, and takes wishes.
TRANSLATOR = "translator"
NAMES = ("plain", "chat", "auto", TRANSLATOR, PARAGRAPH, PLAIN_V1)

_SOURCE = "{source}"


def read_template(value: str) -> str:
    """Returns one of the `NAMES` or a template's text. Any other value is a file of such a text."""
    if value in NAMES:
        return value
    text = value
    if _SOURCE not in value:
        advice = (
            "A template is plain, paragraph, chat, auto, translator, or a text with "
            f"{_SOURCE} in it, given as it is or as a UTF-8 file."
        )
        with explain_errors("read the template", as_path(value), advice):
            content = as_path(value).read_bytes()
        try:
            text = content.decode("utf-8-sig").replace("\r\n", "\n")
        except UnicodeDecodeError as error:
            raise DemptError(f"{value} is not UTF-8. {advice}") from error
    if (count := text.count(_SOURCE)) != 1:
        raise DemptError(f"The template {value!r} must have {_SOURCE} once, not {count} times.")
    fields = set(re.findall(r"\{\w+\}", text)) - {_SOURCE, "{source_lang}", "{target_lang}"}
    if fields:
        raise DemptError(
            f"The template {value!r} has {', '.join(sorted(fields))}. Only {_SOURCE}, "
            "{source_lang} and {target_lang} are filled in."
        )
    return text
