"""Language codes, names and scripts."""

#: The codes of the source and of the target language.
Languages = tuple[str, str]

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

#: For a regular expression's character class: Thai, Lao, Burmese, Khmer, kana and Chinese.
UNSPACED = r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff"
#: A regular expression for a letter or digit of a script that puts spaces between its words.
LETTER = rf"[^\W{UNSPACED}]"


def bare_language(code: str) -> str:
    """Strips the region or script from a code: `zh-CN` and `zh_Hans` give `zh`."""
    return code.replace("_", "-").partition("-")[0].lower()


def is_spaced(code: str) -> bool:
    """Whether the language puts spaces between its words."""
    return bare_language(code) not in ("zh", "ja", "th")


def language_name(code: str) -> str:
    """Returns the English name of a language, or its code if the name is unknown."""
    return LANGUAGES.get(bare_language(code), code)
