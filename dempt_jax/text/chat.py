"""Cues from a backbone's chat template, in which a sentence is a turn and so is its translation."""

import datetime
import re
from pathlib import Path
from typing import Any, NamedTuple

from dempt_jax.errors import DemptError, first_line
from dempt_jax.text.framing import Framing
from dempt_jax.text.languages import Languages, language_name
from dempt_jax.text.templates import line_break
from dempt_jax.text.tokenizer import HubTokenizer, Tokens

#: Stands for a turn's content while the template is rendered.
_TURN = "\ue000"
#: The date that templates are given. With the real one, a prompt would change from day to day.
_TODAY = datetime.date(2024, 7, 26)
#: A macro that goes before a template, and takes the place of its function for the date.
_CLOCK = (
    "{% macro strftime_now(format) %}{{ format"
    + "".join(f"|replace('%{c}', '{_TODAY.strftime('%' + c)}')" for c in "aAbBdHIjmMpSyY")
    + " }}{% endmacro %}{{ '' }}"
)
#: The language-free first line lets the pairs of a multilingual model share one prompt.
_MESSAGE = (
    "Reply with the translation alone.",
    "\nTranslate from {source_lang} into {target_lang}: {source}",
)


class Skeleton(NamedTuple):
    """The four texts that a chat template puts around a question, an answer and a question."""

    first: str
    question_end: str
    answer_end: str
    last: str
    #: The last line of what a template for translation itself writes before each sentence.
    instruction: str = ""


def chat_skeleton(folder: Path, languages: Languages) -> Skeleton | None:
    """Renders a conversation with the chat template in a tokeniser's folder, if it has one.

    Only a template such as TranslateGemma's uses the languages.
    """
    from transformers import AutoTokenizer  # Slow to import.

    tokenizer = AutoTokenizer.from_pretrained(folder)
    if not tokenizer.chat_template:
        return None
    if "source_lang_code" not in str(tokenizer.chat_template):
        return _render(tokenizer, _TURN, "a plain conversation")
    codes = dict(zip(("source_lang_code", "target_lang_code"), languages, strict=True))
    request = f"a request from {languages[0]} into {languages[1]}"
    whole = _render(tokenizer, [{"type": "text", "text": _TURN, **codes}], request)
    instruction = whole.first[whole.first.rstrip().rfind("\n") + 1 :]
    return whole._replace(
        first=whole.first.removesuffix(instruction),
        answer_end=whole.answer_end.removesuffix(instruction),
        instruction=instruction,
    )


def _render(tokenizer: Any, question: Any, what: str) -> Skeleton:
    asking = {"role": "user", "content": question}
    try:
        text = tokenizer.apply_chat_template(
            [asking, {"role": "assistant", "content": _TURN}, asking],
            tokenize=False,
            add_generation_prompt=True,
            enable_thinking=False,
            date_string=_TODAY.strftime("%d %b %Y"),
            chat_template=_CLOCK + tokenizer.get_chat_template(),
        )
        first, question_end, answer_end, last = str(text).split(_TURN)
    except Exception as error:  # A template may raise anything.
        raise DemptError(
            f"The chat template in {tokenizer.name_or_path} cannot render {what} "
            f"({first_line(error)}). Use the plain template."
        ) from error
    return Skeleton(first, question_end, answer_end, last)


def chat_framing(
    tokenizer: HubTokenizer,
    skeleton: Skeleton | None,
    message: str | None,
    languages: Languages,
) -> Framing:
    """Returns the cues that put a sentence into the user's `message`, or into the default one.

    The lines before the one with `{source}` end the prompt, and C follows them. Without a
    `skeleton`, the translation follows the message directly, and a blank line parts the examples.
    """
    newline = line_break(tokenizer)
    first, question_end, answer_end, last, instruction = skeleton or Skeleton(
        "", " ", f"{newline}\n", " "
    )
    default = "{source}" if instruction else newline.join(_MESSAGE)
    message = instruction + (message or default).strip()
    for key, code in zip(("{source_lang}", "{target_lang}"), languages, strict=True):
        message = message.replace(key, language_name(code))
    before, _, after = message.partition("{source}")
    breaks = [found.start() for found in re.finditer(r"\s*\n", before)]
    head, line = before[: max(breaks, default=0)], before[max(breaks, default=0) :]

    bare_source, bare_target = not line.endswith(" "), not question_end.endswith(" ")

    def encode(*parts: str | int, word_follows: bool = False) -> Tokens:
        return tokenizer.encode_mixed(parts, word_follows)

    def closing(markup: str) -> Tokens:
        own = tokenizer.split_markup(markup.rstrip(" "))
        return encode(after, *own, word_follows=bare_target)

    if not (cue := closing(last)):
        raise DemptError("The template has nothing after {source}. End it with a cue to translate.")
    ending = tokenizer.split_markup(answer_end)
    ends = [part for part in ending if isinstance(part, int)] or encode(newline)
    return Framing(
        target_start=cue[-1],
        target_end=ends[0],
        context_before=encode(f"{newline}\nContext:"),
        source_before=encode(line.removesuffix(" "), word_follows=bare_source),
        source_after=cue[:-1],
        opening=(() if skeleton else tokenizer.opening)
        + encode(*tokenizer.split_markup(first), head),
        pair_between=closing(question_end),
        pair_after=encode(*ending, head),
        context_joint=encode(newline) if bare_source else (),
        bare_source=bare_source,
        bare_target=bare_target,
    )
