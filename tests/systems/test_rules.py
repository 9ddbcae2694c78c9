import re
from dataclasses import replace

import pytest

from dempt_jax import DemptError
from dempt_jax.artifacts.options import apply_options
from dempt_jax.config.loading import keys_set_with_system, run_file
from dempt_jax.config.parsing import build
from dempt_jax.config.schema import Options
from dempt_jax.systems import SYSTEMS
from dempt_jax.systems.rules import refuse_unused_context, resolve_for_training
from dempt_jax.training.config import load_config
from tests.support.commands import ROOT, assert_refused, flags

MANY = {"system": "cmt_pt", "context.many_to_many": True}


@pytest.mark.parametrize(
    "keys",
    [
        {"system": "mt_pt", "context.target": True},
        {"system": "mt_lora", "context.origin": "random"},
        {"system": "msp", "context.origin": "random"},
        {"system": "dempt", "context.many_to_many": True},
        {"system": "cmt_pt", "context.merged": True},
        {"system": "mpt", "heads.lambda_source": 0.5},
        {"system": "cmt_pt", "prompt.transfer": False},
        {"context.target": True, "context.origin": "random"},
        {"context.target": True, "context.tokens": 0},
        {"system": "transformer", "context.many_to_many": True},
        {"system": "mr_transformer", "context.shift": 3},
        {"system": "concat", "transformer.global_layers": 1},
        {"system": "concat", "context.many_to_many": False, "context.discount": 0.1},
        {"system": "g_transformer", "backbone.name": "x", "transformer.sentence_stage": 1},
        MANY | {"context.target": True},
        MANY | {"context.policy": "shared"},
        MANY | {"context.origin": "sentence"},
        MANY | {"context.sentences": 0},
        MANY | {"context.many_to_many": False, "context.discount": 0.1},
        MANY | {"context.many_to_many": False, "context.shift": "window"},
    ],
    ids=str,
)
def test_train_names_both_keys_and_makes_nothing(dempt, tmp_path, keys):
    status, _, message = dempt("train", *flags(keys), "--workdir", tmp_path / "work")
    assert status == 2 and all(key in message for key in list(keys)[-2:])
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("system", SYSTEMS)
def test_one_config_serves_every_system(system):
    settled = resolve_for_training(
        load_config("dempt", {"system": system, "context.policy": "shared"})
    )
    assert resolve_for_training(settled) == settled


@pytest.mark.parametrize(
    ("keys", "options", "words"),
    [
        ({"system": "mt_pt"}, {"context": "random"}, "--context random"),
        ({"system": "msp"}, {"context_tokens": 9}, "--context-tokens 9"),
        ({"system": "mpt"}, {"lambda_source": 0.1}, "--lambda-source"),
        ({"heads.lambda_context": 0}, {"lambda_context": 0.1}, "never trained"),
        ({}, {"lambda_context": 0.9}, "at most 1"),
        ({}, {"context": "target"}, "context.target=False"),
        ({"context.target": True}, {"context": "source"}, "context.target=True"),
        ({}, {"context": "none", "context_sentences": 2}, "--context-sentences 2"),
        ({}, {"target_lang": "de"}, "translates fr to en"),
    ],
    ids=str,
)
def test_options_that_do_not_suit_the_model(model, keys, options, words):
    config = resolve_for_training(load_config("base", keys))
    sections = {name: getattr(config, name) for name in ("system", "context", "heads")}
    with pytest.raises(DemptError, match=re.escape(words)):
        apply_options(replace(model.settings, **sections), build(Options, options))


@pytest.mark.parametrize("key", ["context.tokens", "context.sentences"])
@pytest.mark.parametrize("system", ["mt_lora", "mt_pt", "msp", "transformer"])
def test_a_size_of_context_is_refused_where_none_is_read(dempt, tmp_path, system, key):
    program = f"c = dempt_jax.preset('dempt'); c.system = {system!r}; c.{key} = 128; return c"
    (tmp_path / "a.py").write_text(f"import dempt_jax\ndef get_config(): {program}")
    for config in (
        flags({"system": system, key: 256}, exactly=True),
        ["--config", tmp_path / "a.py"],
    ):
        assert_refused(dempt("train", *config, "--workdir", tmp_path / "work"), key, system)
    assert not (tmp_path / "work").exists()


def test_a_size_that_came_before_the_system_is_not_the_users(tmp_path):
    program = "c = dempt_jax.preset('dempt'); c.system = 'mt_lora'; return c"
    (tmp_path / "a.py").write_text(f"import dempt_jax\ndef get_config(): {program}")
    assert keys_set_with_system(str(tmp_path / "a.py"), {}) == {"system": "mt_lora"}
    (tmp_path / "b.py").write_text("def get_config(): return {'context.tokens': 32}")
    for name in ("dempt", str(tmp_path / "b.py")):
        assert keys_set_with_system(name, {"system": "mt_pt"}) == {"system": "mt_pt"}


def test_no_bundled_config_sets_a_size_that_it_cannot_use():
    files = [*ROOT.glob("configs/small/*.py"), *ROOT.glob("configs/encoder_decoder/*.py")]
    for file in [*files, *ROOT.glob("configs/paper/*.py")]:
        for name in [str(file), *(f"{file}:{variant}" for variant in run_file(str(file))[1])]:
            refuse_unused_context(load_config(name), keys_set_with_system(name, {}))
