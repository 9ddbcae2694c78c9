"""Numbers are compared by value, in each language's notation."""

from decimal import Decimal

import pytest
from babel.numbers import format_decimal
from hypothesis import given
from hypothesis import strategies as st

from dempt_jax.text.numbers import changed_numbers

LANGUAGES = st.sampled_from(["en", "fr", "de", "es", "ru", "zh", "hi", "pt-BR", "de-CH"])
VALUES = st.builds(
    lambda n, places: Decimal(n).scaleb(-places), st.integers(0, 10**10), st.integers(0, 3)
)


@given(VALUES, VALUES, LANGUAGES, LANGUAGES)
def test_numbers_that_babel_writes_differ_only_if_their_values_do(a, b, first, second):
    def written(value, lang):
        return f"→ {format_decimal(value, locale=lang.replace('-', '_'))} →"

    assert not any(changed_numbers(written(a, first), written(a, second), first, second))
    assert any(changed_numbers(written(a, first), written(b, second), first, second)) == (a != b)


@pytest.mark.parametrize(
    ("lang", "source", "right", "wrong"),
    [
        ("fr", "Elle a dépensé 3 400 117 euros.", "3,400,117 euros", "3 million euros"),
        ("fr", "Prenez 2,5 mg deux fois par jour.", "2.5 mg twice a day", "two pills every day"),
        ("fr", "Il pèse 1,250 kg.", "1.25 kg", "1,250 kg"),
        ("fr", "Il coûte 1.200,50 €.", "€1,200.50", "€1.20"),
        ("fr", "Il y a 2,5 milliards de gens.", "2.5 billion people", "2.5 million people"),
        ("fr", "Il a 12 ans.", "He is twelve.", "He is ten."),
        ("fr", "Il fait -5 degrés.", "It is -5 degrees.", "It is 5 degrees."),
        ("fr", "Venez à 20h30.", "Come at 8:30 pm.", "Come at 8:30 am."),
        ("fr", "Il est là.", "He is there.", "He is there in 2020."),
        ("de", "Am 3.10.1990.", "On October 3, 1990.", "On October 4, 1990."),
        ("zh", "有3.5万人。", "35,000 people", "3.5 million people"),
        ("ar", "لديه ١٢٥ كتابا.", "He has 125 books.", "He has 152 books."),
    ],
)
def test_a_changed_value_is_found_and_a_changed_notation_is_not(lang, source, right, wrong):
    assert not any(changed_numbers(source, right, lang, "en"))
    assert any(changed_numbers(source, wrong, lang, "en"))
