"""The words in which a model is told how to address the reader."""

from typing import Literal

from dempt_jax.text.languages import bare_language, language_name

Formality = Literal["formal", "informal"]

#: A language's formal words for the reader, and its informal ones.
_ADDRESS = {
    "de": (("Sie", "Ihr"), ("du", "dich", "dein")),
    "fr": (("vous", "votre"), ("tu", "te", "ton")),
    "es": (("usted", "su"), ("tú", "te", "tu")),
    "it": (("Lei", "Suo"), ("tu", "ti", "tuo")),
    "pt": (("o senhor", "a senhora"), ("você", "tu")),
    "nl": (("u", "uw"), ("jij", "je")),
    "ru": (("вы", "ваш"), ("ты", "тебя", "твой")),
    "zh": (("您",), ("你",)),
}


def has_formality(target_lang: str) -> bool:
    """Whether the language is known to have a formal and an informal word for the reader."""
    return bare_language(target_lang) in _ADDRESS


def formality_wish(formality: Formality, target_lang: str) -> str:
    """Names only the pronouns where it can, as "informal French" makes a model write slang."""
    if not has_formality(target_lang):
        return f"Write {formality} {language_name(target_lang)}."
    words = [", ".join(f'"{word}"' for word in own) for own in _ADDRESS[bare_language(target_lang)]]
    wanted, other = words if formality == "formal" else reversed(words)
    opening = f"Write formal {language_name(target_lang)}. " * (formality == "formal")
    return f'{opening}Use {wanted} for "you" and "your", never {other}.'
