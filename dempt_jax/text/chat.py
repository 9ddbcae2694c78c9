"""Cues from a backbone's chat template, in which a sentence is a turn and so is its translation."""

import re
from collections.abc import Sequence
from pathlib import Path

from dempt_jax.errors import DemptError, first_line
from dempt_jax.text.framing import Framing
from dempt_jax.text.languages import Languages, language_name
from dempt_jax.text.templates import line_break
from dempt_jax.text.tokenizer import HubTokenizer, Tokens

#: Stands for a turn's content while the template is rendered.
_TURN = "\ue000"
#: The language-free first line lets the pairs of a multilingual model share one prompt.
_MESSAGE = (
    "Reply with the translation alone.",
    "\nTranslate from {source_lang} into {target_lang}: {source}",
)


def read_skeleton(folder: Path) -> list[str] | None:
    """Renders a question, an answer and a question, and returns the four texts around them.

    It returns `None` if the tokeniser in `folder` has no chat template.
    """
    from transformers import AutoTokenizer  # Slow to import.

    tokenizer = AutoTokenizer.from_pretrained(folder)
    if not tokenizer.chat_template:
        return None
    turns = [{"role": role, "content": _TURN} for role in ("user", "assistant", "user")]
    try:
        # Without a date, Llama 3's template writes today's, and a resumed run's cues would change.
        text = tokenizer.apply_chat_template(
            turns,
            tokenize=False,
            add_generation_prompt=True,
            enable_thinking=False,
            date_string="26 Jul 2024",
        )
        first, question_end, answer_end, last = text.split(_TURN)
    except Exception as error:  # A template may raise anything.
        raise DemptError(
            f"The chat template in {folder} cannot render a plain conversation "
            f"({first_line(error)}). Use the plain template."
        ) from error
    return [first, question_end, answer_end, last]


def chat_framing(
    tokenizer: HubTokenizer,
    skeleton: Sequence[str] | None,
    message: str | None,
    languages: Languages,
) -> Framing:
    """Returns the cues that put a sentence into the user's `message`, or into the default one.

    The lines before the one with `{source}` end the prompt, and C follows them. Without a
    `skeleton`, the translation follows the message directly, and a blank line parts the examples.
    """
    newline = line_break(tokenizer)
    message = (message or newline.join(_MESSAGE)).strip()
    for key, code in zip(("{source_lang}", "{target_lang}"), languages, strict=True):
        message = message.replace(key, language_name(code))
    before, _, after = message.partition("{source}")
    breaks = [found.start() for found in re.finditer(r"\s*\n", before)]
    head, line = before[: max(breaks, default=0)], before[max(breaks, default=0) :]

    first, question_end, answer_end, last = skeleton or ("", " ", f"{newline}\n", " ")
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
