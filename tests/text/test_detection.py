"""The sentences are model-written."""

import pytest

from dempt_jax.config.default import KNOWN_LANGUAGES
from dempt_jax.text.detection import detect_source, is_in_target_language
from dempt_jax.text.translator_template import EXAMPLES

ENGLISH, GERMAN = EXAMPLES["en"][0], EXAMPLES["de"][0]


@pytest.mark.parametrize("code", KNOWN_LANGUAGES)
def test_each_known_language_is_told_from_all_others(code):
    guess = detect_source(EXAMPLES[code], "ja", KNOWN_LANGUAGES)
    assert guess.language == code and guess.is_sure
    for other in {*KNOWN_LANGUAGES} - {code}:
        assert is_in_target_language(EXAMPLES[code][0], (other, code))
        assert not is_in_target_language(EXAMPLES[code][0], (code, other))


@pytest.mark.parametrize(
    ("sentences", "target", "source"),
    [
        (["Delete all"], "de", "en"),
        (["Hello, world!"], "fr", "en"),
        ([], "de", "en"),
        (["Dit is een korte zin over het weer van vandaag."], "de", "nl"),
        ([GERMAN] * 500 + [ENGLISH], "de", "en"),
        (["Einleitung", GERMAN], "de-CH", "de-CH"),
        (["這是一個關於電腦的問題。"], "zh", "zh-Hant"),
        (
            ["Ouvrez https://example.org/how-to-open-the-file-with-this-tool dans le menu."],
            "de",
            "fr",
        ),
    ],
)
def test_the_source_is_what_needs_translating(sentences, target, source):
    assert detect_source(sentences, target, KNOWN_LANGUAGES).language == source


def test_variants_of_one_language_are_translated():
    assert not is_in_target_language(ENGLISH, ("en-US", "en-GB"))
    assert not is_in_target_language(EXAMPLES["zh"][0], ("en", "zh-TW"))
