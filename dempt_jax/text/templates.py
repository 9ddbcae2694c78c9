"""Prompt templates for an LLM: the cues around C, S and T, and the opening instruction."""

from collections.abc import Sequence
from dataclasses import replace

from dempt_jax.errors import DemptError
from dempt_jax.text.framing import Framing
from dempt_jax.text.languages import language_name
from dempt_jax.text.tokenizer import HubTokenizer, Tokens


def plain_framing(tokenizer: HubTokenizer, target_lang: str | None = None) -> Framing:
    """Returns the paper's framing: C and S without cues, and T between start and end tokens.

    For a model with several target languages, `target_lang` adds a cue that names the language.
    """
    (cue,) = tokenizer.encode_pieces([f"\n{language_name(target_lang)}:" if target_lang else ""])
    return Framing(tokenizer.bos, tokenizer.eos, source_after=cue)


def text_framing(tokenizer: HubTokenizer, source_lang: str, target_lang: str) -> Framing:
    """Returns cues that make S and T read as one more example of a few-shot prompt.

    The target cue closes S, except for its last token, which opens T. So every position of T has
    a label, and decoding starts from one token.
    """
    source, target = language_name(source_lang), language_name(target_lang)
    cues = ["\n\nContext:", f"\n\n{source}:", f"\n{target}:"]
    context, before, after = tokenizer.encode_pieces(cues)
    end = _line_end(tokenizer)
    return Framing(
        after[-1], end, context_before=context, source_before=before, source_after=after[:-1]
    )


def with_separator(framing: Framing, tokenizer: HubTokenizer) -> Framing:
    """Makes a line break the separator between sentences, and EOS the end of the target.

    No sentence contains a line break, and a frozen backbone readily generates one.
    """
    separator = _line_break(tokenizer)
    if separator is None:
        raise DemptError(
            "context.many_to_many parts sentences by a line break, for which this backbone has no "
            "token. Choose another backbone."
        )
    return replace(framing, separator=separator, target_end=tokenizer.eos)


def _line_break(tokenizer: HubTokenizer) -> int | None:
    """Returns the token for a line break, if that is a single token and no control token."""
    (tokens,) = tokenizer.encode_pieces(["\n"])
    return tokens[0] if len(tokens) == 1 and tokens[0] not in tokenizer.control else None


def _line_end(tokenizer: HubTokenizer) -> int:
    """Returns the token for a line break, or the end token if there is none."""
    token = _line_break(tokenizer)
    return tokenizer.eos if token is None else token


def task_line(tokenizer: HubTokenizer, languages: Sequence[tuple[str, str]]) -> Tokens:
    """Returns the instruction that opens a prompt, such as `Translate French to English.`"""
    sides = zip(*languages, strict=True)
    source, target = (" or ".join(dict.fromkeys(map(language_name, side))) for side in sides)
    return tokenizer.opening + tokenizer.encode_pieces([f"Translate {source} to {target}."])[0]


def fixed_length_prompt(
    tokenizer: HubTokenizer,
    languages: Sequence[tuple[str, str]],
    pairs: Sequence[Tokens],
    length: int,
) -> Tokens:
    """Builds a prompt of exactly `length` tokens: the instruction, then some framed `pairs`."""
    text, shots = task_line(tokenizer, languages)[:length], list(pairs)
    # Two examples teach the pattern better than one, and each should fill its share of the room.
    for remaining in range(max(2, length // 64), 0, -1):
        share = (length - len(text)) // remaining
        fitting = [shot for shot in shots if len(shot) <= share]
        if fitting:
            shot = max(fitting, key=len)
            shots.remove(shot)
            text += shot
    start, padding = len(tokenizer.opening), [_line_end(tokenizer)] * (length - len(text))
    return (*text[:start], *padding, *text[start:])
