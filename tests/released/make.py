"""Writes the fixtures of a release: `python -m tests.released.make tests/released/v2`.

Run it with the released code, and never again for that release. It leaves out the systems that an
earlier release's folder has.
"""

import contextlib
import csv
import io
import json
import shutil
import sys
import tempfile
from pathlib import Path
from unittest import mock

from dempt_jax import Translator
from dempt_jax.cli.main import main
from dempt_jax.training.batches import Batches
from tests.released.interface import public_interface
from tests.released.make_store import make_store
from tests.support.commands import flags, json_lines, write_documents
from tests.support.seq2seq import FROM_SCRATCH, ONE_LAYER, save_mbart
from tests.support.tiny import SOURCES, TARGETS, save_backbone

KEYS = {
    "backbone.name": "backbone",
    "backbone.dtype": "float32",
    "data.source_lang": "fr",
    "data.target_lang": "en",
    "data.train.source": "a.fr",
    "data.train.target": "a.en",
    "context.tokens": 12,
    "prompt.length": 5,
    "heads.width": 4,
    "train.steps": 4,
    "train.learning_rate": 0.02,
    "train.batch_tokens": 128,
    "train.log_every": 1,
    "train.checkpoint_every": 2,
    "decode.beam": 2,
    "decode.length_ratio": 0.5,
    "decode.length_margin": 4,
}
SEQ2SEQ = FROM_SCRATCH | ONE_LAYER | {"transformer.width": 8, "train.batch_tokens": 256}
SYSTEMS = {
    **{name: {"system": name} for name in ("dempt", "mpt", "cmt_pt", "mt_pt", "mt_lora", "msp")},
    "cmt_lora": {"system": "cmt_lora", "lora.rank": 2},
    "target_context": {"context.target": True, "context.tokens": 40},
    "many_to_many": {"system": "cmt_pt", "context.many_to_many": True, "context.shift": "corpus"},
    **{
        name: SEQ2SEQ | {"system": name}
        for name in ("transformer", "concat", "mr_transformer", "g_transformer")
    },
    "mbart": {"system": "transformer", "backbone.name": "mbart", "train.batch_tokens": 256},
    "chat_shots": {
        "prompt.template": "chat",
        "prompt.shots": 2,
        "prompt.length": 64,
        "prompt.lora_rank": 2,
        "train.batch_tokens": 256,
    },
}
CHAT_TEMPLATE = (
    "{% for m in messages %}<s>{{ m.role }}\n{{ m.content }}</s>\n{% endfor %}"
    "{% if add_generation_prompt %}<s>assistant\n{% endif %}"
)


def dempt(*arguments):
    """Runs a command, and gives what it prints."""
    with contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO())) as output:
        assert main([*map(str, arguments)]) == 0
    return output.buffer.getvalue().decode()


def write_json(path, content):
    Path(path).write_text(json.dumps(content, indent=1) + "\n")


def make_system(folder, keys):
    """A work folder that was stopped after step 2 of 4, and what this release makes of it."""
    with tempfile.TemporaryDirectory() as unbroken:
        dempt("train", *flags(keys), f"--workdir={unbroken}")
        losses = [x["loss"] for x in json_lines(Path(unbroken, "metrics.jsonl").read_text())]

    work, rows_of = folder / "work", Batches.rows_of

    def until_step_two(self, step):
        in_last_stage = (work / "run.json").exists()
        return sys.exit() if step > 2 and in_last_stage else rows_of(self, step)

    with mock.patch.object(Batches, "rows_of", until_step_two), contextlib.suppress(SystemExit):
        dempt("train", *flags(keys), f"--workdir={work}")
    translator = Translator.load(work)
    expected = {
        "keys": keys,
        "logprobs": [score.logprob for score in translator.score(SOURCES, TARGETS)],
        "translations": [list(document) for document in translator.translate(SOURCES)],
        "losses": losses,
    }
    write_json(folder / "expected.json", expected)


def make_experiment():
    grid = {
        "pairs": {"fr-en": {split: ["a.fr", "a.en"] for split in ("train", "test")}},
        "config": {key: value for key, value in KEYS.items() if not key.startswith("data.")},
        "systems": ["prompting", "mt_lora"],
        "shaded_documents": 0,
    }
    Path("grid.py").write_text(f"def get_config():\n    return {grid!r}\n")
    results = dempt("experiment", "--config=grid.py", "--workdir=experiment", "--json")
    write_json("experiment.json", [row["scores"] for row in json.loads(results)["systems"]])
    for path in Path("experiment").glob("runs/*/checkpoints"):
        shutil.rmtree(path)
    shutil.rmtree("experiment/models")  # Links, which each start writes anew, as it does these:
    for path in [*Path("experiment").glob("results.*"), Path("experiment/report.html")]:
        path.unlink()


def make_sheets():
    """Rating sheets, filled in with made-up scores."""
    systems = "--hypothesis", "a.fr", "a.en"
    dempt("assess", "--reference=a.en", *systems, "--sentences=9", "--output=sheets")
    for path in Path("sheets").glob("*.csv"):
        rows = list(csv.DictReader(io.StringIO(path.read_text("utf-8-sig"))))
        with path.open("w", encoding="utf-8-sig", newline="") as file:
            writer = csv.DictWriter(file, rows[0])
            writer.writeheader()
            writer.writerows(row | {"score": 37 * n % 101} for n, row in enumerate(rows))
    results = json.loads(dempt("assess", "--sheets=sheets", "--json"))
    write_json("sheets.json", [row["scores"] for row in results["systems"]])


def tidy():
    """Removes what no later release reads, and makes paths relative."""
    for path in list(Path().rglob("tensorboard")):
        shutil.rmtree(path)
    for name in (".lock", ".step", ".texts", ".results", "log.txt"):
        for path in list(Path().rglob(name)):
            path.unlink()
    for path in filter(Path.is_file, Path().rglob("*")):
        if path.suffix in (".json", ".txt", ".md") or path.name == "output":
            path.write_bytes(path.read_bytes().replace(f"{Path.cwd()}/".encode(), b""))


def make():
    if not Path("backbone").exists():
        sizes = {"hidden_size": 16, "intermediate_size": 16, "head_dim": 4}
        save_backbone(Path("backbone"), "llama", tie_word_embeddings=True, **sizes)
        Path("backbone/chat_template.jinja").write_text(CHAT_TEMPLATE)
    write_documents(Path("a.fr"), SOURCES)
    write_documents(Path("a.en"), TARGETS)
    Path("interface.txt").write_text("".join(f"{line}\n" for line in public_interface()))
    for name, keys in SYSTEMS.items():
        if not any(Path("..").glob(f"v*/systems/{name}")):
            if name == "mbart":
                save_mbart(Path("mbart"), "MBart50Tokenizer")
            make_system(Path("systems", name), KEYS | keys)
    make_store(Path("review.sqlite"))
    make_experiment()
    make_sheets()
    tidy()


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(exist_ok=True)
    with contextlib.chdir(sys.argv[1]):
        make()
