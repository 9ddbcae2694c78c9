import dataclasses
import re
import runpy
from pathlib import Path

import pytest

from dempt_jax import DemptError
from dempt_jax.config.parsing import flatten
from dempt_jax.config.schema import Config
from dempt_jax.data.corpora import StoredPair
from dempt_jax.systems.rules import resolve_for_training
from dempt_jax.training.config import load_config

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("train.learnig_rate", "1", "Did you mean train.learning_rate?"),
        ("data.train", "x", "data.train.source or data.train.target"),
        ("train.steps", "1.5", "must be a whole number"),
        ("train.learning_rate", "nan", "must be a number"),
        ("heads.bias", "maybe", "must be true or false"),
        ("prompt.length", "0", "must be at least 1"),
        ("context.policy", "slide", "one of: sliding, shared"),
        ("context.shift", "mean", "a whole number, or one of: corpus, window"),
        ("data.corpora.de.train", "x", "data.corpora.de.train.source or"),
        ("heads.lambda_context", "0.9", "at most 1"),
    ],
)
def test_a_bad_key_or_value_is_named(key, value, message):
    with pytest.raises(DemptError, match=re.escape(message)):
        load_config("base", {key: value})


@pytest.mark.parametrize(
    ("program", "message"),
    [
        ("", "must define get_config"),
        ("def get_config():\n    return 1 / 0", "line 2: ZeroDivisionError"),
        ("def get_config():\n    return {'prompt': {'lenght': 3}}", "Did you mean prompt.length"),
    ],
)
def test_a_bad_file_is_explained(tmp_path, program, message):
    (tmp_path / "config.py").write_text(program)
    with pytest.raises(DemptError, match=message):
        load_config(str(tmp_path / "config.py"))


def test_flags_override_a_file(tmp_path):
    (tmp_path / "c.py").write_text("def get_config(): return {'seed': 3, 'train': {'steps': 4}}")
    config = load_config(str(tmp_path / "c.py"), {"train.steps": "None", "heads.bias": "False"})
    assert (config.seed, config.train.steps, config.heads.bias) == (3, None, False)


def test_the_sample_is_readable_and_never_validates_another_corpus():
    data = load_config(str(ROOT / "configs/dempt.py")).data
    assert all(
        len(StoredPair.read("x", files).source.documents()) > 1
        for files in (data.train, data.valid)
    )
    assert load_config("dempt", {"data.train.source": "mine.de"}).data.valid.source is None


@pytest.mark.parametrize("path", sorted(ROOT.glob("configs/paper/*.py")), ids=lambda p: p.stem)
def test_the_papers_recipe(path):
    c = load_config(str(path))
    assert (c.train.epochs, c.train.batch_tokens, c.train.learning_rate) == (4, 4096, 5e-5)
    assert (c.train.warmup, c.train.prompt_rate_factor, c.decode.beam) == (0.1, 1, 4)
    assert (c.prompt.length, c.prompt.init, c.heads.residual) == (64, "random", False)
    assert (c.context.tokens, c.context.policy) == (256, "sliding")


@pytest.mark.parametrize(
    "name",
    [
        "paper/systems",
        "paper/ablations",
        "paper/sweeps",
        "encoder_decoder/dempt_paper",
        "encoder_decoder/focused",
        "discourse",
    ],
)
def test_every_variant_of_the_paper_is_a_sound_config_of_its_own(name, monkeypatch):
    monkeypatch.setenv("DEMPT_DATA", "corpora")
    path = str(ROOT / f"configs/{name}.py")
    variants = runpy.run_path(path)["VARIANTS"]
    configs = {repr(resolve_for_training(load_config(f"{path}:{v}"))) for v in variants}
    shared = 2 if "sweeps" in name else 0  # Two sweeps pass through the main table's setting.
    assert len(configs) + shared == len(variants) > 5
    with pytest.raises(DemptError, match=f"no variant other. It has: {next(iter(variants))}"):
        load_config(f"{path}:other")


def test_the_news_recipe_takes_its_folder_from_the_environment(monkeypatch):
    path = str(ROOT / "configs/news_commentary_cpu.py")
    monkeypatch.setenv("DEMPT_DATA", "corpora")
    assert Path(load_config(path).data.train.source) == Path(
        "corpora/news-commentary/fr-en/train.fr"
    )
    monkeypatch.delenv("DEMPT_DATA")
    with pytest.raises(DemptError, match="Set DEMPT_DATA"):
        load_config(path)


def test_every_key_is_documented():
    pages = (ROOT / f"docs/{name}.md" for name in ("configuration", "method"))
    page = "".join(path.read_text(encoding="utf-8") for path in pages)
    assert [key for key in flatten(dataclasses.asdict(Config())) if f"`{key}`" not in page] == []


@pytest.mark.parametrize("name", ["laptop", "gpu"])
def test_a_preset_for_own_data_needs_only_the_data(name, keys):
    data = {key: value for key, value in keys.items() if key.startswith("data.")}
    config = resolve_for_training(load_config(name, data))
    assert config.system == "dempt" and config.backbone.name != Config().backbone.name


def test_flags_for_another_start_switch_off_a_presets_shots():
    assert load_config("laptop").prompt.shots == 2
    assert load_config("laptop", {"prompt.length": 32}).prompt.shots is None
    assert load_config("laptop", {"prompt.init": "random"}).prompt.shots is None
    with pytest.raises(DemptError, match=r"or set prompt\.shots=None"):
        load_config("base", {"prompt.length": 32, "prompt.shots": 1})
