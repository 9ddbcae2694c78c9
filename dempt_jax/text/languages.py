"""Language codes, names and scripts."""

import itertools
from collections.abc import Collection

from dempt_jax.errors import DemptError

#: The codes of the source and of the target language.
Languages = tuple[str, str]

#: The languages that a table's header or a file's name is recognised by.
LANGUAGES = {
    "ar": "Arabic", "bg": "Bulgarian", "bn": "Bengali", "ca": "Catalan", "cs": "Czech",
    "da": "Danish", "de": "German", "el": "Greek", "en": "English", "es": "Spanish",
    "et": "Estonian", "fa": "Persian", "fi": "Finnish", "fr": "French", "he": "Hebrew",
    "hi": "Hindi", "hr": "Croatian", "hu": "Hungarian", "id": "Indonesian", "is": "Icelandic",
    "it": "Italian", "ja": "Japanese", "kk": "Kazakh", "ko": "Korean", "lt": "Lithuanian",
    "lv": "Latvian", "nl": "Dutch", "no": "Norwegian", "pl": "Polish", "pt": "Portuguese",
    "ro": "Romanian", "ru": "Russian", "sk": "Slovak", "sl": "Slovenian", "sr": "Serbian",
    "sv": "Swedish", "sw": "Swahili", "ta": "Tamil", "th": "Thai", "tr": "Turkish",
    "uk": "Ukrainian", "ur": "Urdu", "vi": "Vietnamese", "zh": "Chinese",
}  # fmt: skip

#: Norwegian is written as Bokmål unless it is said otherwise.
_SAME = {"no": "nb", "pbt": "ps"}

#: For a regular expression's character class: Thai, Lao, Burmese, Khmer, kana and Chinese.
UNSPACED = r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff"
#: A regular expression for a letter or digit of a script that puts spaces between its words.
LETTER = rf"[^\W{UNSPACED}]"


def bare_language(code: str) -> str:
    """Strips the region or script from a code: `zh-CN` and `zh_Hans` give `zh`."""
    return code.replace("_", "-").partition("-")[0].lower()


def is_spaced(code: str) -> bool:
    """Whether the language puts spaces between its words."""
    return bare_language(code) not in ("zh", "ja", "th", "lo", "my", "km")


def read_alike(first: str, second: str) -> bool:
    """Whether two tags name the same language and script, as `zh-TW` and `zh-CN` do not."""
    return _completed(first)[:2] == _completed(second)[:2]


def serves(own: str, wanted: str) -> bool:
    """Whether text in `own` does for `wanted`, as `en` does for `en-GB`, but `en-US` does not."""
    regions = {_completed(code)[2] for code in (own, wanted)} - {""}
    return read_alike(own, wanted) and len(regions) < 2


def is_right_to_left(code: str) -> bool:
    return _completed(code)[1] in ("Arab", "Hebr", "Thaa", "Syrc", "Nkoo", "Adlm", "Rohg")


def language_name(code: str) -> str:
    """Returns the English name for a BCP 47 tag, such as `Portuguese (Brazil)` for `pt-BR`.

    A code that names no language is returned as it is.
    """
    if code in LANGUAGES:
        return LANGUAGES[code]
    import babel  # Slow to import.

    english, (language, script, region) = babel.Locale("en"), _subtags(code)
    if language not in english.languages:
        return code
    details = [*filter(None, (english.scripts.get(script), english.territories.get(region)))]
    return english.languages[language] + (f" ({', '.join(details)})" if details else "")


def standard_code(code: str) -> str:
    """Spells a tag as BCP 47 does, as `pt-BR` for `PT_br`, and refuses one that is no language."""
    if language_name(code) == code:
        raise DemptError(f"{code[:40]!r} is no language's code. Give one such as de or pt-BR.")
    return "-".join(filter(None, _subtags(code)))


def names_of(code: str) -> set[str]:
    """Returns a language's names in itself and in the `LANGUAGES`, and its three-letter codes.

    They are in lower case.
    """
    import babel
    from babel.core import get_global

    locales = (babel.Locale(own) for own in {code, *LANGUAGES} if babel.localedata.exists(own))
    names = {locale.languages.get(code, code).lower() for locale in locales}
    return names | {old for old, new in get_global("language_aliases").items() if new == code}


def closest_code(code: str, known: Collection[str]) -> str | None:
    """Picks the `known` code that means the same language, and if possible script and region.

    So `zh-TW` picks `zho_Hant`, `fr-CA` picks `fra_Latn`, and `zh` picks `cmn_Hans` over `cmn`.
    """
    language, script, region = _completed(code)
    ranked = [
        (
            own != code,
            parts[1] != script,
            parts[2] != region,
            bool(parts[2]),
            not _subtags(own)[1],
            own,
        )
        for own in known
        if (parts := _completed(own))[0] == language
    ]
    return min(ranked)[-1] if ranked else None


def _completed(code: str) -> tuple[str, str, str]:
    """Returns a tag's language, its script or else the usual one, and its region."""
    from babel.core import get_global

    language, script, region = _subtags(code)
    language, likely = _SAME.get(language, language), get_global("likely_subtags")
    usual = _subtags(likely.get(f"{language}_{region}") or likely.get(language, ""))
    return language, script or usual[1], region


def _subtags(code: str) -> tuple[str, str, str]:
    """Returns a tag's language in its shortest code, its script and its region, or ""."""
    from babel.core import get_global

    language, *rest = code.replace("_", "-").split("-")
    language = get_global("language_aliases").get(language.lower(), language.lower())
    # What follows a single letter, as in `de-x-legal`, is private.
    public = [*itertools.takewhile(lambda tag: len(tag) > 1, rest)]
    script = next((tag.title() for tag in public if len(tag) == 4 and tag.isalpha()), "")
    region = next((tag.upper() for tag in public if len(tag) == 2 or tag.isdigit()), "")
    return language.partition("_")[0], script, region


def short_language_name(code: str) -> str:
    """Returns the name that the template `plain-v1` gives a language."""
    return LANGUAGES.get(bare_language(code), code)
