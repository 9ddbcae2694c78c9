"""Runs the commands that tune, train and test one system."""

import json
import os
import re
import resource
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.default.passages import passages
from benchmarks.discourse.scores import KINDS, Scores
from benchmarks.discourse.windows import write_windows
from benchmarks.speed.report import machine
from dempt_jax.config.schema import Config
from dempt_jax.evaluation.compared_texts import ComparedTexts
from dempt_jax.experiments.texts import Files, write_split
from dempt_jax.formats.common.pieces import Side
from dempt_jax.text.documents import Document, format_documents
from dempt_jax.training.config import load_config

#: The default translator's rows, and the context of each.
UNTRAINED = {"default_alone": "none", "default_context": "source"}

_CONFIG = Path(__file__).parents[2] / "configs/discourse.py"
_SIDE = Side("source", "en", "fr")
_LANGUAGES = "--source-lang=en", "--target-lang=fr"
_GREEDY = "--beam=1", "--raw"
_NEWS_DOCUMENTS = 40
_RATES = 2e-4, 5e-4, 1.25e-3
#: A trial has a smaller backbone, and a sixth of the examples.
_TRIAL = {
    "backbone.name": "HuggingFaceTB/SmolLM2-360M-Instruct",
    **{f"data.corpora.{kind}.sentences": 85 for kind in KINDS},
}


def tune(system: str, workdir: Path) -> dict[float, float]:
    """Returns the validation loss of a trial at each learning rate."""
    losses = {}
    for rate in _RATES:
        keys = _TRIAL | {"train.learning_rate": rate}
        losses[rate] = _train(system, workdir / f"trials/{system}-{rate}", keys)["valid_loss"]
    return losses


def run(system: str, splits: Sequence[str], workdir: Path) -> None:
    """Trains a system unless it is trained, translates greedily and raw, and saves the scores."""
    if system in UNTRAINED:
        training, model = {}, [*_LANGUAGES, f"--context={UNTRAINED[system]}"]
    else:
        training = _train(system, workdir / system, _written_data(system, workdir))
        model = [f"--model={workdir / system}"]
        if _config(system).context.origin == "random":
            model.append("--context=source")  # The control differs in its training alone.
    for split in splits:
        rows, output = _rows(system, split, workdir), workdir / f"{system}.{split}.jsonl"
        decoded = _dempt("decode", *model, *_GREEDY, f"--input={rows.source}", f"--output={output}")
        texts = ComparedTexts.read(None, [str(rows.target)], [str(output)], _SIDE)
        alone = re.search(r"For (\d+) sentence.*again without context", decoded.messages)
        facts = {
            "machine": machine(),
            "decoding_cpu_seconds": decoded.cpu_seconds,
            "translated_alone": int(alone[1]) if alone else 0,
        }
        Scores.of(texts, facts | training).save(system, split)


def _train(system: str, folder: Path, keys: dict[str, Any]) -> dict[str, Any]:
    """Returns what the model records of its training, and the time, which the folder keeps."""
    if not (timing := folder / "cpu_seconds.txt").exists():
        flags = (f"--config.{key}={value}" for key, value in keys.items())
        trained = _dempt("train", f"--config={_CONFIG}:{system}", f"--workdir={folder}", *flags)
        timing.write_text(str(trained.cpu_seconds))
    record = json.loads((folder / "model/model.json").read_bytes())["training"]
    rate = json.loads((folder / "run.json").read_bytes())["config"]["train.learning_rate"]
    return record | {"learning_rate": rate, "training_cpu_seconds": int(timing.read_text())}


def _config(system: str) -> Config:
    return load_config(f"{_CONFIG}:{system}", {})


def _written_data(system: str, workdir: Path) -> dict[str, Path]:
    """Writes the training files that DEMPT_DATA lacks, and returns the keys that name them."""
    if _is_t5(system):
        return {"data.train.source": _windows(system, "train", workdir)}
    if "news" in _config(system).data.corpora:
        source, target = _translated_news(workdir)
        return {"data.corpora.news.train.source": source, "data.corpora.news.train.target": target}
    return {}


def _translated_news(workdir: Path) -> tuple[Path, Path]:
    """Returns the starts of news documents, and the default translator's French for them."""
    source, target = workdir / "news.en", workdir / "news.fr"
    if not target.exists():
        starts = passages("train", ("en", "fr"), _NEWS_DOCUMENTS)
        workdir.mkdir(parents=True, exist_ok=True)
        source.write_text(format_documents(Document(start.sources) for start in starts), "utf-8")
        _dempt("decode", *_LANGUAGES, *_GREEDY, f"--input={source}", f"--output={target}")
    return source, target


def _is_t5(system: str) -> bool:
    return system.startswith("t5_")


def _data(kind: str, split: str) -> Path:
    return Path(os.environ["DEMPT_DATA"], "discourse-en-fr", f"{kind}.{split}.jsonl")


def _windows(system: str, split: str, workdir: Path) -> Path:
    earlier = _config(system).context.sentences or 1
    output = workdir / f"windows{earlier + 1}.{split}.jsonl"
    return write_windows(_data("pronoun", split), output, earlier, only_aligned=split == "train")


def _rows(system: str, split: str, workdir: Path) -> Files:
    """Joins the rows on which a system is scored in one file."""
    if _is_t5(system):
        paths = {"pronoun": _windows(system, split, workdir)}
    else:
        paths = {kind: _data(kind, split) for kind in KINDS}
    parts = {kind: {"source": str(path), "target": str(path)} for kind, path in paths.items()}
    return write_split(workdir / "-".join([split, *paths]), parts, _SIDE)


class _Finished(NamedTuple):
    """A command's time, summed over the cores, and what it wrote to standard error."""

    cpu_seconds: int
    messages: str


def _dempt(*arguments: str) -> _Finished:
    """Runs a command, and passes its messages on as they come."""
    before, messages = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), ""
    command = [sys.executable, "-m", "dempt_jax", *arguments]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr
        for line in process.stderr:
            print(line, end="", file=sys.stderr)
            messages += line
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return _Finished(
        round(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before), messages
    )
