"""Prompt templates for an LLM: the cues around C, S and T, and the opening instruction."""

import collections
import statistics
from collections.abc import Sequence
from dataclasses import replace

from dempt_jax.config.templates import PLAIN_V1
from dempt_jax.errors import DemptError
from dempt_jax.text.framing import Framing
from dempt_jax.text.languages import language_name
from dempt_jax.text.tokenizer import HubTokenizer, Tokens


def plain_framing(tokenizer: HubTokenizer, target_name: str | None = None) -> Framing:
    """Returns the paper's framing: C and S without cues, and T between start and end tokens.

    For a model with several target languages, `target_name` adds a cue that names the language.
    """
    (cue,) = tokenizer.encode_inline([f"\n{target_name}:" if target_name else ""])
    return Framing(tokenizer.bos, tokenizer.eos, source_after=cue)


def text_framing(tokenizer: HubTokenizer, source: str, target: str, newline: str) -> Framing:
    """Returns cues that make S and T read as one more example of a few-shot prompt.

    `source` and `target` are the languages' names. The target cue closes S, except for its last
    token, which opens T. So every position of T has a label, and decoding starts from one token.
    """
    cues = [f"{newline}\nContext:", f"{newline}\n{source}:", f"{newline}{target}:"]
    context, before, after = tokenizer.encode_inline(cues)
    end = _line_end(tokenizer, newline)
    return Framing(
        after[-1], end, context_before=context, source_before=before, source_after=after[:-1]
    )


def with_separator(framing: Framing, tokenizer: HubTokenizer, newline: str) -> Framing:
    """Makes a line break the separator between sentences, and EOS the end of the target.

    No sentence contains a line break, and a frozen backbone readily generates one. A chat template
    keeps its own end token.
    """
    separator = _single_token(tokenizer, newline)
    if separator is None:
        raise DemptError(
            "context.many_to_many parts sentences by a line break, for which this backbone has no "
            "token. Choose another backbone."
        )
    end = framing.target_end if framing.target_end in tokenizer.control else tokenizer.eos
    return replace(framing, separator=separator, target_end=end)


def line_break(tokenizer: HubTokenizer, template: str = "plain") -> str:
    """Returns the text that ends a line without joining the punctuation before it.

    Llama 3 and Qwen have one token for a full stop with a line break, and never saw the two apart.
    A space between them gives tokens that they know, whatever a sentence ends with.
    """
    if template == PLAIN_V1:
        return "\n"
    together, stop, newline = tokenizer.encode_inline([" a.\n", " a.", "\n"])
    return " \n" if together != stop + newline and _single_token(tokenizer, " \n") else "\n"


def _single_token(tokenizer: HubTokenizer, text: str) -> int | None:
    """Returns the token for a text, if that is a single token and no control token."""
    (tokens,) = tokenizer.encode_inline([text])
    return tokens[0] if len(tokens) == 1 and tokens[0] not in tokenizer.control else None


def _line_end(tokenizer: HubTokenizer, newline: str = "\n") -> int:
    """Returns the token for a line break, or the end token if there is none."""
    token = _single_token(tokenizer, newline)
    return tokenizer.eos if token is None else token


def task_line(tokenizer: HubTokenizer, languages: Sequence[tuple[str, str]]) -> Tokens:
    """Returns the instruction that opens a prompt, such as `Translate French to English.`"""
    sides = zip(*languages, strict=True)
    source, target = (" or ".join(dict.fromkeys(map(language_name, side))) for side in sides)
    return tokenizer.opening + tokenizer.encode_inline([f"Translate {source} to {target}."])[0]


def fixed_length_prompt(
    tokenizer: HubTokenizer,
    instruction: Tokens,
    pairs: Sequence[Tokens],
    length: int,
) -> Tokens:
    """Builds a prompt of exactly `length` tokens: the instruction, then some framed `pairs`.

    A small backbone repeats the topic of an example, so those with the commonest words are chosen.
    """
    text, shots = instruction[:length], list(pairs)
    counts = collections.Counter(token for shot in shots for token in set(shot))

    def commonness(shot: Tokens) -> float:
        return statistics.harmonic_mean([counts[token] for token in set(shot)])

    # Two examples teach the pattern better than one, and each should fill its share of the room.
    for remaining in range(max(2, length // 64), 0, -1):
        share = (length - len(text)) // remaining
        if fitting := [shot for shot in shots if len(shot) <= share]:
            # The last fills the room as far as it can, since the rest is padding.
            shortest = max(map(len, fitting)) - (share // 8 if remaining > 1 else 0)
            shot = max((shot for shot in fitting if len(shot) >= shortest), key=commonness)
            shots.remove(shot)
            text += shot
    start, padding = len(tokenizer.opening), [_line_end(tokenizer)] * (length - len(text))
    return (*text[:start], *padding, *text[start:])
