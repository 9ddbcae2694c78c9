from dempt_jax.translation.precedents import find_precedents


def test_a_term_points_to_its_first_sentence_unless_the_last_one_has_it():
    sentences = [
        "Greywood lay in the dark.",
        "The dashboard is new.",
        "It rained.",
        "They saw two dashboards in Greywood.",
        "",
        "The dashboard broke.",
        "The sun was out.",
        "It was the dashboard.",
    ]
    assert find_precedents(sentences) == [[], [], [], [0], [], [], [], [1]]


def test_a_script_without_spaces_has_terms_too():
    assert find_precedents(["他们到了灰木镇。", "下雨了。", "灰木镇很小。"]) == [[], [], [0]]
