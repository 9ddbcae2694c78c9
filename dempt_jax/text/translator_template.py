"""The template `translator`: a chat model continues a bilingual document, and does not converse.

That translates better than a conversation does, and an order in the text is just one more line.
Only a formality or instructions need the model to obey, so they put the sentence into a request.
"""

from collections.abc import Sequence
from dataclasses import replace

from dempt_jax.text.chat import Skeleton
from dempt_jax.text.framing import Framing
from dempt_jax.text.languages import Languages, bare_language, language_name
from dempt_jax.text.shots import encode_shots
from dempt_jax.text.templates import line_break, text_framing
from dempt_jax.text.tokenizer import HubTokenizer, Tokens

#: The most tokens that wishes add to a sentence.
WISH_TOKENS = 1024
#: Blank lines fill the prompt up to this length, so that all pairs run the same programs.
_PROMPT_TOKENS = 130

_HEADING = "A professional translation of a document from {} into {}, sentence by sentence."
#: Model-written. Neither addresses a reader, so that they suggest no formality.
EXAMPLES = {
    "en": (
        "The council approved the plan on Tuesday, although several members had warned that it "
        "would cost far more than expected.",
        "What is the capital of Australia?",
    ),
    "de": (
        "Der Rat hat den Plan am Dienstag genehmigt, obwohl mehrere Mitglieder davor gewarnt "
        "hatten, dass er weit mehr kosten würde als erwartet.",
        "Was ist die Hauptstadt von Australien?",
    ),
    "fr": (
        "Le conseil a approuvé le projet mardi, bien que plusieurs membres aient prévenu qu’il "
        "coûterait bien plus cher que prévu.",
        "Quelle est la capitale de l’Australie ?",
    ),
    "es": (
        "El consejo aprobó el plan el martes, aunque varios miembros habían advertido de que "
        "costaría mucho más de lo previsto.",
        "¿Cuál es la capital de Australia?",
    ),
    "it": (
        "Martedì il consiglio ha approvato il piano, anche se diversi membri avevano avvertito che "
        "sarebbe costato molto più del previsto.",
        "Qual è la capitale dell’Australia?",
    ),
    "pt": (
        "O conselho aprovou o plano na terça-feira, embora vários membros tivessem alertado que "
        "custaria muito mais do que o previsto.",
        "Qual é a capital da Austrália?",
    ),
    "zh": (
        "委员会周二批准了该计划，尽管几名成员曾警告说其成本将远超预期。",
        "澳大利亚的首都是哪里？",
    ),
    "ru": (
        "Во вторник совет одобрил план, хотя несколько его членов предупреждали, что он обойдётся "
        "гораздо дороже, чем ожидалось.",
        "Какой город является столицей Австралии?",
    ),
    "ar": (
        "وافق المجلس على الخطة يوم الثلاثاء، رغم أن عدة أعضاء حذروا من أنها ستكلف "
        "أكثر بكثير من المتوقع.",
        "ما هي عاصمة أستراليا؟",
    ),
}


def translator_framing(
    tokenizer: HubTokenizer, skeleton: Skeleton, languages: Languages
) -> Framing:
    """Returns the template's cues. The document stands in the conversation's first message."""
    source, target = map(language_name, languages)

    def encode(markup: str, text: str = "") -> Tokens:
        return tokenizer.encode_mixed([*tokenizer.split_markup(markup), text])

    start = encode(skeleton.first.partition("\n")[0], "\n")
    text = encode("", _HEADING.format(source, target)) + _examples(tokenizer, languages)
    blank_lines = encode("", "\n") * (_PROMPT_TOKENS - len(start) - len(text))
    return replace(
        _lines(tokenizer, languages),
        opening=start + blank_lines + text,
        request_before=encode(skeleton.answer_end, f"Translate into {target}."),
        request_after=encode(skeleton.last, f"{target}:")[:-1],
    )


def with_wishes(
    tokenizer: HubTokenizer, framing: Framing, source: Tokens, lines: Sequence[str], asks: bool
) -> Tokens:
    """Puts lines before a framed `source`. With `asks`, both become a user's request."""
    newline = line_break(tokenizer)
    (wishes,) = tokenizer.encode_inline(["".join(newline + line for line in lines)])
    if not asks:
        return tokenizer.encode_inline([f"{newline}\nNote:"])[0] + wishes + source
    sentence = source[: len(source) - len(framing.source_after)]
    return framing.request_before + wishes + sentence + framing.request_after


def _lines(tokenizer: HubTokenizer, languages: Languages) -> Framing:
    source, target = map(language_name, languages)
    return text_framing(tokenizer, source, target, line_break(tokenizer))


def _examples(tokenizer: HubTokenizer, languages: Languages) -> Tokens:
    """Frames the examples. A language that has none gives way to one that has."""
    own = [*map(bare_language, languages)]
    others = (code for code in EXAMPLES if code not in own)
    source, target = (code if code in EXAMPLES else next(others) for code in own)
    if source == target:  # As from en-US into en-GB, where they would teach the model to copy.
        source = next(others)
    framing = _lines(tokenizer, (source, target))
    pairs = [*zip(EXAMPLES[source], EXAMPLES[target], strict=True)]
    return sum((framing.pair(*pair) for pair in encode_shots(pairs, tokenizer, framing)), ())
