import pytest
from transformers.models.nllb.tokenization_nllb import FAIRSEQ_LANGUAGE_CODES

from dempt_jax.text.languages import LANGUAGES, closest_code, is_spaced, language_name


@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("fr", "French"),
        ("eu", "Basque"),
        ("fra", "French"),
        ("yue", "Cantonese"),
        ("pt-BR", "Portuguese (Brazil)"),
        ("es-419", "Spanish (Latin America)"),
        ("sr_latn_RS", "Serbian (Latin, Serbia)"),
        ("zh-Hant", "Chinese (Traditional)"),
        ("de-CH-1996-x-it", "German (Switzerland)"),
        ("legalese", "legalese"),
    ],
)
def test_a_tag_has_its_name(code, name):
    assert language_name(code) == name


def test_codes_find_their_nllb_tags():
    expected = {"zh": "zho_Hans", "zh-TW": "zho_Hant", "ar": "arb_Arab", "fa": "pes_Arab"}
    expected |= {"no": "nob_Latn", "pt-BR": "por_Latn", "sw": "swh_Latn", "xx": None}
    assert {code: closest_code(code, FAIRSEQ_LANGUAGE_CODES) for code in expected} == expected
    assert all(closest_code(code, FAIRSEQ_LANGUAGE_CODES) for code in LANGUAGES)
    assert all(closest_code(tag, FAIRSEQ_LANGUAGE_CODES) == tag for tag in FAIRSEQ_LANGUAGE_CODES)


def test_a_tag_with_a_script_wins_and_pashto_has_one():
    assert closest_code("zh-Hans", ["cmn", "cmn_Hans", "cmn_Hant"]) == "cmn_Hans"
    assert closest_code("ps", ["pes_Arab", "pbt_Arab"]) == "pbt_Arab"


def test_languages_without_spaces():
    assert [*filter(is_spaced, ["lo", "my", "km", "th", "ko", "vi"])] == ["ko", "vi"]
