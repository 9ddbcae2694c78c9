import json
import math
from dataclasses import replace

import pytest

from dempt_jax import Document, Translator
from dempt_jax.decoding.scoring import label_scores
from dempt_jax.evaluation import candidates
from dempt_jax.evaluation.accuracy import wins
from dempt_jax.evaluation.contrastive_sets import ContrastiveItem, read_set, with_context
from tests.support.commands import assert_refused, real_data
from tests.support.files import SAVED
from tests.support.marks import slow_but
from tests.support.systems import SYSTEMS, tiny_model

# These examples are model-written, in the format of each published set.
_IT, _HE = "It is hungry.", "He is hungry."
SETS = {
    "deixis_test.json": [
        {
            "src": "Le chat rêve. _eos Il a faim.",
            "dst": [f"{first} _eos {last}" for last in (_IT, _HE, _IT)],
            "true_ind": n,
            "ctx_dist": n + 1,
        }
        for n, first in enumerate(["The cat dreams.", "Tom dreams."])
    ],
    "contrapro.json": [
        {
            **{"src segment": "It is old.", "ref segment": "Er ist alt.", "intrasegmental": False},
            **{"src pronoun": "It", "ref pronoun": "Er", "ante distance": distance},
            "errors": [{"contrastive": f"{pronoun} ist alt."} for pronoun in ("Sie", "Es")],
        }
        for distance in (1, 7)
    ],
    "anaphora.json": {
        str(n): {
            "src": ["A.", f"B {n}."],
            "trg": [{kind: ["C.", "Il."], "incorrect": ["C.", "Elle."], "type": "m.sg"}],
        }
        for n, kind in ((10, "correct"), (9, "semi-correct"))
    },
    "lexical-choice.json": {
        "1": {
            "examples": [
                {"src": ["A.", "B."], "trg": {"correct": ["C", "D"], "incorrect": ["C", "E"]}}
            ]
        }
    },
}
REAL = [
    *(f"voita-en-ru/{name}.json" for name in ("deixis_dev", "lex_cohesion_dev", "ellipsis_infl")),
    *(f"discevalmt-en-fr/{name}.json" for name in ("anaphora", "lexical-choice")),
]


@pytest.fixture
def path_of(tmp_path):
    def find(name, save=str.encode):
        if name in REAL:
            return real_data(name)
        (tmp_path / name).write_bytes(save(json.dumps(SETS[name], indent=1, ensure_ascii=False)))
        return tmp_path / name

    return find


def write_scores(path, numbers):
    path.write_text("".join(f"{number}\n" for number in numbers))
    return path


def perfect(path):
    """Returns a perfect system's losses, in the order that the set's own script uses."""
    content = json.loads(path.read_text())
    if isinstance(content, dict):
        return [0, 1] * sum(len(b.get("examples") or b["trg"]) for b in content.values())
    if "errors" in content[0]:
        return [n for x in content for n in range(1 + len(x["errors"]))]
    return [int(text != x["dst"][x["true_ind"]]) for x in content for text in x["dst"]]


@pytest.mark.parametrize("name", [*SETS, *REAL])
def test_a_constant_scorer_gets_nothing_and_a_perfect_one_all(dempt, path_of, tmp_path, name):
    losses = perfect(path := path_of(name))
    files = write_scores(tmp_path / "a", [1.5] * len(losses)), write_scores(tmp_path / "b", losses)
    found = json.loads(dempt("contrastive", "--set", path, "--scores", *files, "--json")[1])
    constant, best = found["systems"]
    assert (found["accuracy"], constant["accuracy"], best["accuracy"]) == (0, 0, 100)
    for groups in best["breakdowns"].values():
        assert sum(group["examples"] for group in groups.values()) == found["examples"]


def test_mcnemars_test_and_the_breakdowns(dempt, tmp_path):
    path = tmp_path / "ellipsis_vp.json"
    examples = [
        {"src": "a", "dst": ["b", "c"], "true_ind": 0, "ctx_dist": n // 10} for n in range(20)
    ]
    path.write_text(json.dumps(examples))
    right = {"a": range(5), "b": range(2, 14)}  # Only a gets two right, and only b nine.
    files = [
        write_scores(tmp_path / k, [x for n in range(20) for x in (int(n not in v), 0.5)])
        for k, v in right.items()
    ]
    arguments = "contrastive", "--set", path, "--scores", *files, files[0]
    _, second, same = json.loads(dempt(*arguments, "--json")[1])["systems"]
    assert second["p_value"] == pytest.approx(2 * sum(math.comb(11, k) for k in range(3)) / 2**11)
    assert [own["accuracy"] for own in second["breakdowns"]["distance"].values()] == [80, 40]
    assert same["p_value"] == 1 and "phenomenon ellipsis_vp" in dempt(*arguments)[1]


@pytest.mark.parametrize("saved", SAVED)
def test_a_set_however_it_is_saved(path_of, saved):
    clean = read_set(str(path_of("deixis_test.json")))
    assert read_set(str(path_of("deixis_test.json", SAVED[saved]))) == clean


def test_the_order_of_blocks_and_contrapros_context(path_of, tmp_path):
    assert [item.source[1] for item in read_set(str(path_of("anaphora.json")))] == ["B 9.", "B 10."]
    (tmp_path / "en").write_text("\nA car.\n" * 3 + "One.\nTwo.\n" * 3)
    (tmp_path / "de").write_text("\nEin Wagen.\n" * 3 + "Eins.\nZwei.\n" * 3)
    items = read_set(str(path_of("contrapro.json")))
    first, second = with_context(items, str(tmp_path / "en"), str(tmp_path / "de"))
    assert first.source == ("A car.", "It is old.")
    assert second.candidates[2] == ("Eins.", "Zwei.", "Es ist alt.")
    assert second.groups == {"pronoun": "it:er", "distance": ">3", "intrasegmental": "false"}


def test_refusals(dempt, path_of, tmp_path):
    arguments = "contrastive", "--set", path_of("contrapro.json"), "--scores", tmp_path / "a"
    for numbers, words in (
        ([1] * 5, "5 scores"),
        ([1, "nan"], "line 2"),
        ([1] * 7, "6 candidates"),
    ):
        write_scores(tmp_path / "a", numbers)
        assert_refused(dempt(*arguments), words)
    assert_refused(dempt(*arguments, "--context-files", *[tmp_path / "a"] * 2), "7 lines")
    assert_refused(dempt(*arguments, "--save-scores", tmp_path / "a"), "also an input")
    for text, words in (("[{}]", "example 1: it has no 'src'"), ("[]", "none"), ("[", "not JSON")):
        arguments[2].write_text(text)
        assert_refused(dempt(*arguments), words)


ITEMS = [
    ContrastiveItem(
        ("Le chat dort.", "Il a faim."),
        [("The cat sleeps.", x) for x in (_IT, _HE, "Hello.")],
        true=0,
        groups={},
    ),
    ContrastiveItem(
        ("Marie lit.", "Il est long.", "Elle sort."),
        [("Marie reads.", _IT, x) for x in (_HE, "She goes out.")],
        true=1,
        groups={},
    ),
]


@pytest.mark.parametrize("system", slow_but(SYSTEMS, "dempt", "many-to-many", "g_transformer"))
def test_candidates_that_share_a_pass_score_as_they_do_alone(system, llama, keys, monkeypatch):
    model, passes = tiny_model(system, llama, keys), []
    monkeypatch.setattr(
        candidates, "label_scores", lambda *a: passes.extend(a[1]) or label_scores(*a)
    )
    found = [loss for own in candidates.candidate_losses(model, ITEMS) for loss in own]
    assert len(passes) == len(ITEMS)
    sides = [(Document(item.source), Document(own)) for item in ITEMS for own in item.candidates]
    if model.settings.context.many_to_many:
        a, b = ([*map(model.tokenizer.encode_sentences, side)] for side in zip(*sides, strict=True))
        windows = {e.document: e for e in model.example_builder.from_documents(a, b)}
        means = {
            e.document: -sum(x) / len(x) for e, x in label_scores(model, [*windows.values()], int)
        }
        expected = [means[d] for d in windows]
    else:
        scores = Translator(model).score(*zip(*sides, strict=True))
        expected = [*{score.document: -score.logprob for score in scores}.values()]
    assert found == pytest.approx(expected, abs=2e-4)


def test_rivals_get_the_same_random_context(model, monkeypatch):
    context, passes = replace(model.settings.context, origin="random"), []
    monkeypatch.setattr(
        candidates, "label_scores", lambda *a: passes.extend(a[1]) or label_scores(*a)
    )
    candidates.candidate_losses(
        replace(model, settings=replace(model.settings, context=context)), ITEMS
    )
    assert len(passes) == len(ITEMS)


@pytest.mark.parametrize("name", ["deixis_test.json", REAL[0], *REAL[3:]])
def test_without_context_half_is_the_most(path_of, llama, keys, name):
    items = read_set(str(path_of(name)))
    won = wins(items, candidates.candidate_losses(tiny_model("mt_pt", llama, keys), items))
    assert 0.4 <= sum(won) / len(won) <= 0.5


def test_saved_scores_give_the_models_result(dempt, model_folder, path_of, tmp_path):
    arguments = (
        "contrastive",
        "--json",
        "--set",
        *map(path_of, ["deixis_test.json", "anaphora.json"]),
    )
    dempt(*arguments, "--model", model_folder, "--save-scores", tmp_path / "a")
    output = dempt(*arguments, "--model", model_folder, "--scores", tmp_path / "a")[1]
    saved, live = json.loads(output)["systems"]
    assert (saved["accuracy"], live["examples"], live["p_value"]) == (live["accuracy"], 4, 1)
