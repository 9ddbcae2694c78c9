import json
import math
import re
import shlex
import shutil
import subprocess
from dataclasses import replace

import filelock
import pytest
from safetensors.numpy import load_file, save_file

from dempt_jax import DemptError
from dempt_jax.artifacts.folder import SavedModel
from dempt_jax.cli.main import main
from dempt_jax.config.presets import SAMPLE
from dempt_jax.evaluation import result_tables as tables
from dempt_jax.evaluation.contrastive_sets import ContrastiveItem
from dempt_jax.experiments import results, running, steps
from dempt_jax.experiments.commands import Commands
from dempt_jax.experiments.grid import read_grid
from dempt_jax.text.documents import sentences_of
from dempt_jax.training.workdir import start_digest
from tests.support.commands import ROOT, assert_refused, write_documents
from tests.support.endpoint import stand_in
from tests.support.tiny import SOURCES, TARGETS


@pytest.fixture
def started(monkeypatch, capsys):
    """Runs steps in this process, to reuse its compilations, and lists their arguments."""
    steps_run = []

    def call(command, stdin, stdout, stderr):
        steps_run.append(command[3:])
        earlier = capsys.readouterr()
        status, (output, messages) = main(command[3:]), capsys.readouterr()
        stdout.write(output.encode())
        stderr.write(messages.encode())
        print(earlier.out, end="")
        return status

    monkeypatch.setattr(subprocess, "call", call)
    return steps_run


@pytest.fixture
def write_grid(keys, corpus, tmp_path):
    def write(**changes):
        files = [*map(str, corpus)]
        config = {key: value for key, value in keys.items() if not key.startswith("data.")}
        grid = {
            "pairs": {"fr-en": dict.fromkeys(["train", "valid", "test"], files)},
            "config": config
            | {"train.steps": 3, "train.valid_bleu": False, "decode.length_margin": 4},
            "systems": ["dempt"],
        }
        (tmp_path / "grid.py").write_text(f"def get_config(): return {grid | changes!r}")
        return "experiment", "--config", tmp_path / "grid.py", "--workdir", tmp_path / "work"

    return write


def test_an_endpoint_is_a_system(dempt, write_grid, started, tmp_path):
    references = dict(zip(*map(sentences_of, (SOURCES, TARGETS)), strict=True))
    with stand_in(lambda chat: references[chat.source]) as server:
        system = {"run.endpoint": server.url, "run.endpoint_model": "m", "run.context": "source"}
        arguments = write_grid(systems={"remote": system}, analyses=["random"], metrics=["chrf"])
        status, table, messages = dempt(*arguments)
    assert status == 0 and re.search(r"remote.*100\.0", table), messages
    assert len(server.chats) == len(references) and server.chats[0].history
    assert [step[0] for step in started] == ["decode", "evaluate"]
    assert dempt(*arguments)[0] == 0 and len(started) == 2
    assert_refused(dempt(*write_grid(systems={"remote": system | {"run.beam": 2}})), "run.beam")


def test_rows_are_tested_by_kind(dempt, write_grid, started, tmp_path):
    row = {"context": "La clé.", "source": "Elle.", "reference": "It.", "expected": ["it"]}
    other = row | {"context": "Marie.", "reference": "She.", "expected": ["she"]}
    for name, rows in (("things", [row, row]), ("people", [other])):
        (tmp_path / name).write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    test = {name: str(tmp_path / name) for name in ("things", "people")}
    with stand_in(lambda chat: "She." if "Marie" in str(chat.body) else "It.") as server:
        remote = {"run.endpoint": server.url, "run.endpoint_model": "m", "run.shots": 0}
        systems = {kind: remote | {"run.context": kind} for kind in ("none", "source")}
        arguments = write_grid(
            pairs={"fr-en": {"train": test["things"], "test": test}},
            systems=systems | {"dempt": {}},
            metrics=["accuracy"],
        )
        status, output, messages = dempt(*arguments, "--json")
    assert status == 0, messages
    alone, aware, _ = json.loads(output)["systems"]
    assert (alone["scores"]["Accuracy, people"], alone["scores"]["Accuracy, things"]) == (0, 100)
    assert (aware["more"]["Mended"], aware["more"]["Broken"]) == (1, 0)
    assert "She." in (tmp_path / "work/translations/fr-en/source.jsonl").read_text()
    page = (tmp_path / "work/report.html").read_text()
    last = json.loads(re.search('json">(.*)</script>', page)[1])["pairs"][0]["rows"][-1]
    assert (last["context"], last["right"][:2]) == ("Marie.", [False, True]) and last["tokens"][2]


def test_a_grid_is_tuned_run_once_and_goes_on_after_a_failure(dempt, write_grid, started, tmp_path):
    examples = [
        {"src": "Le chat dort. _eos Il a faim.", "dst": ["A. _eos It", "A. _eos He"], "true_ind": 0}
    ]
    (tmp_path / "set.json").write_text(json.dumps(examples))
    arguments = write_grid(
        systems={
            "broken": {"system": "dempt", "run.glossary": str(tmp_path / "terms")},
            "dempt": {},
        },
        tune={"train.learning_rate": [0.0, 0.01]},
        sweep={"run.context_sentences": [1, 2]},
        contrastive={"pronouns": str(tmp_path / "set.json")},
        analyses=["random"],
    )
    (tmp_path / "terms").write_text("no translation\n")
    status, table, messages = dempt(*arguments)
    assert status == 2 and "2 step(s) failed" in messages and "terms, line 1" in table
    # Cells that differ only in `run.*` keys share a model, and the best trial is the final run.
    assert [step[0] for step in started].count("train") == 2
    rows = json.loads((tmp_path / "work/results.json").read_text())["systems"]
    assert ["bleu" in row["scores"] for row in rows] == [False, False, True, True]
    best = min(rows[3]["trials"], key=lambda trial: trial["valid_loss"])
    assert rows[3]["more"]["train.learning_rate"] == best["keys"]["train.learning_rate"] == 0.01
    assert rows[3]["more"]["Valid loss"] == best["valid_loss"] and rows[3]["more"]["Trainable"]
    assert "Loss, context random" in rows[3]["more"] and rows[3]["p_values"]["pronouns"] == 1

    decode = "decode", "--model", rows[3]["model"], "--context-sentences=2", "--input"
    kept = tmp_path / "work/translations/fr-en/dempt_run.context_sentences=2.txt"
    assert dempt(*decode, tmp_path / "work/texts/fr-en/test.source")[1] == kept.read_text()
    report = json.loads(
        re.search('json">(.*)</script>', (tmp_path / "work/report.html").read_text())[1]
    )
    assert {plot["axis"] for plot in report["plots"]} == {
        "epoch",
        "train.learning_rate",
        "run.context_sentences",
    }
    assert all(report["pairs"][0]["rows"][1]["tokens"])

    started.clear()
    (tmp_path / "terms").write_text("absent\tmissing\n")
    assert dempt(*arguments, "--report-only")[0] == 0 and not started
    assert dempt(*arguments)[0] == 0
    assert [step[0] for step in started if step[0] != "analyze"] == ["decode", "decode", "evaluate"]
    started.clear()
    assert dempt(*arguments)[0] == 0 and not started


def test_seeds_get_a_mean(dempt, write_grid, started):
    arguments = write_grid(
        systems=["prompting"], seeds=[1, 2], test_documents=1, shaded_documents=0
    )
    *rows, mean = json.loads(dempt(*arguments, "--json")[1])["systems"]
    a, b = (row["scores"]["chrf"] for row in rows)
    assert mean["scores"]["chrf"] == pytest.approx((a + b) / 2) and a != b


@pytest.mark.parametrize(
    ("baseline", "p"),
    # Welch's t is 3 / sqrt(2), with 2 degrees of freedom. Against one score it is 3, with 1.
    [([1.0, 3.0], 1 - 4.5**0.5 / 6.5**0.5), ([2.0], 1 - 2 * math.atan(3) / math.pi)],
)
def test_means_over_seeds_are_tested_against_the_first_system(baseline, p):
    rows = [
        {"pair": "fr-en", "system": system, "point": {}, "scores": {"bleu": score}}
        for system, scores in (("a", baseline), ("b", [4.0, 6.0]))
        for score in scores
    ]
    *first, second = results._means(rows)
    assert second["p_values"] == {"bleu": pytest.approx(p)}
    assert not any(row["p_values"] for row in first)


def test_each_column_and_pair_is_signed_with_its_own_method(write_grid, started, corpus, tmp_path):
    grid = read_grid(str(write_grid()[2]), None)
    grid = replace(
        grid, pairs=[replace(grid.pairs[0], name=f"fr-{x}", target_lang=x) for x in ("en", "zh")]
    )
    grid = replace(grid, systems={"a": {}, "b": {}}, metrics=["bleu"])
    items = [ContrastiveItem(("Oui.",), [("Yes.",), ("No.",)], true=0, groups={})] * 6
    scores = {}
    for name, losses in (("a", "1\n0\n"), ("b", "0\n1\n")):
        (tmp_path / name).write_text(losses * len(items))
        scores[name] = {"set": steps.Step(tmp_path, [], tmp_path / name)}
    (tmp_path / "done.json").write_text('{"seconds": 1}')
    same = steps.Step(tmp_path, [], corpus[1])
    outcomes = [
        running.Outcome(cell, corpus, decoding=same, contrastive=scores[cell.system])
        for cell in grid.cells({})
    ]
    experiment = running.Experiment(grid, Commands("base", tmp_path), steps.Runner())
    found = results.gather(experiment, outcomes, {"set": items})
    assert re.search(r"tok:13a.*\(fr-en\); .*tok:zh.*\(fr-zh\)", found["signatures"]["bleu"])
    headings, _, second, *_ = tables.cells(found)
    row = dict(zip(headings, second, strict=True))
    assert (row["p (BLEU)"], row["p (set)"]) == ("identical", f"{2 * 0.5**6:.3f}")
    notes = "\n".join(tables.notes(found))
    assert re.search("set: .*McNemar", notes) and "For BLEU: paired bootstrap" in notes


def test_a_run_is_known_by_its_keys_and_its_text(write_grid, corpus, tmp_path):
    (cell,) = read_grid(str(write_grid()[2]), None).cells({})
    moved = (
        write_documents(tmp_path / "moved", SOURCES),
        write_documents(tmp_path / "other", TARGETS),
    )
    changes = [
        {},
        {"data.train.source": moved[0]},
        {"mesh.data": 1},
        {"data.train.source": moved[1]},
        {"seed": 1},
    ]
    keys = ({**cell.keys, **{k: str(v) for k, v in values.items()}} for values in changes)
    folders = [Commands("base", tmp_path).train(cell, values).folder for values in keys]
    assert len(set(folders[:3])) == 1 and len(set(folders)) == 3


def test_a_step_in_a_process_of_its_own(corpus, tmp_path):
    good = Commands("base", tmp_path).step(
        "evaluate", "a", {"reference": corpus[1], "hypothesis": [corpus[1]]}
    )
    good.folder.mkdir(parents=True)
    with filelock.FileLock(good.folder / ".step"), pytest.raises(steps.BusyError):
        steps.Runner().run(good, "")
    assert "100.00" in steps.Runner().run(good, "").product.read_text()
    with pytest.raises(DemptError, match=r"evaluate failed: .*--hypothesis.*log\.txt"):
        steps.Runner().run(steps.Step(tmp_path, ["evaluate"], tmp_path / "output"), "")


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"seed": [1]}, "Did you mean seeds?"),
        ({"systems": ["dempt", "demt"]}, "demt"),
        ({"sweep": {"prompt.lenght": [1]}}, "prompt.length"),
        ({"sweep": {"run.beam": [1, 0]}}, "beam is 0"),
        ({"tune": {"train.learning_rate": 1}}, "a list"),
        ({"metrics": ["blue"]}, "'blue'"),
        ({"pairs": ["de-en"]}, "--data"),
        ({"contrastive": {"a": "absent.json"}}, "absent.json"),
    ],
)
def test_it_refuses_before_any_step(dempt, write_grid, started, changes, words):
    assert_refused(dempt(*write_grid(**changes)), words)
    assert not started


@pytest.mark.parametrize(
    "path", sorted(ROOT.glob("configs/paper/*/*.py")), ids=lambda path: path.stem
)
def test_the_papers_experiments_have_right_keys(path, tmp_path, monkeypatch):
    monkeypatch.setattr(running.Experiment, "_plain", lambda *_: None)
    monkeypatch.setenv("DEMPT_MORE", str(tmp_path))
    for pair in ("zh-en", "fr-en", "de-en", "es-en", "ru-en", "en-ru", "en-de"):
        (tmp_path / pair).mkdir()
        for name in (f"{s}.{x}" for s in ("train", "valid", "test") for x in pair.split("-")):
            (tmp_path / pair / name).touch()
    grid = read_grid(str(path), tmp_path)
    commands = Commands(grid.base, tmp_path)
    cells = running.Experiment(grid, commands, steps.Runner()).cells({})
    kinds = {
        repr((commands.config(c.keys), [x for x in c.keys.items() if "run." in x[0]]))
        for c in cells
    }
    assert len(kinds) == len(cells) > 1


def test_the_commands_of_the_first_comparison(dempt, started, llama, tmp_path, monkeypatch):
    """Runs the manual's commands as written, except for a tiny backbone and fewer steps."""
    text = (ROOT / "docs/adapting.md").read_text()
    monkeypatch.chdir(tmp_path)
    for lang in ("fr", "en"):
        (tmp_path / f"mine.{lang}").write_bytes((SAMPLE / f"valid.{lang}").read_bytes())
    (tmp_path / "compare.py").write_text(re.search("```python\n(.*?)```", text, re.DOTALL)[1])
    (tmp_path / "letter.md").write_text("# Bonjour\n")
    small = f"--config.backbone.name={llama}", "--config.train.steps=2", "--config.prompt.length=5"
    blocks = "".join(re.findall("```sh\n(.*?)```", text, re.DOTALL)).replace("\\\n", "")
    commands = [shlex.split(line)[1:] for line in blocks.splitlines() if line.startswith("dempt ")]
    assert len(commands) >= 4
    for command in commands:
        status, _, messages = dempt(*command, *small * (command[0] == "experiment"))
        assert status == 0, messages
    assert "dempt" in (tmp_path / "runs/compare/report.html").read_text()
    assert (tmp_path / "letter.en.md").read_text().startswith("# ")


def test_a_run_is_redone_if_its_start_was_trained_again(write_grid, model_folder, tmp_path):
    start = shutil.copytree(model_folder, tmp_path / "start")
    write_grid()
    (cell,) = read_grid(str(tmp_path / "grid.py"), None).cells({"train.init_from": str(start)})

    def folder():
        return Commands("base", tmp_path / "work").train(cell, cell.keys).folder

    (first := folder()).mkdir(parents=True)
    digests = {"train.init_from": start_digest(SavedModel.read(start))}
    (first / "run.json").write_text(json.dumps({"digests": digests}))
    assert folder() == first
    tensors = load_file(start / "model.safetensors")
    save_file({name: x + 1 for name, x in tensors.items()}, start / "model.safetensors")
    assert folder() != first


@pytest.mark.parametrize("recorded", [True, False], ids=["now", "before there was a record"])
def test_a_backbone_that_changes_runs_again(dempt, started, tmp_path, monkeypatch, recorded):
    monkeypatch.chdir(shutil.copytree(ROOT / "tests/released/v2", tmp_path / "copy"))
    arguments = "experiment", "--config=grid.py", "--workdir=experiment"
    if recorded:
        assert dempt(*arguments)[0] == 0 and not started
    weights = load_file("backbone/model.safetensors")
    weights["model.norm.weight"] = -weights["model.norm.weight"]
    save_file(weights, "backbone/model.safetensors")
    assert dempt(*arguments)[0] == 0
    assert [step[0] for step in started] == ["decode", "train", "decode", "evaluate"]
    assert dempt(*arguments)[0] == 0 and len(started) == 4


def test_an_edited_table_is_kept(dempt, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "tests/released/v2", tmp_path / "copy"))
    arguments = "experiment", "--config=grid.py", "--workdir=experiment"
    (table := tmp_path / "copy/experiment/results.tex").write_text("As an earlier release left it.")
    assert dempt(*arguments)[0] == 0
    table.write_text("Polished.")
    assert_refused(dempt(*arguments), "results.tex", "--overwrite")
    assert table.read_text() == "Polished." and dempt(*arguments, "--overwrite")[0] == 0


def test_a_systems_own_size_of_context_must_suit_it(dempt, write_grid):
    arguments = write_grid(systems={"mt_lora": {"context.tokens": 64}})
    assert_refused(dempt(*arguments, "--check"), "context.tokens=64", "mt_lora")
