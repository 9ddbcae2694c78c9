"""Holds DeMPT on the device, in float32, bfloat16 and int8, to float32 on the CPU."""

import json
from pathlib import Path

import numpy as np

from benchmarks.accelerator import tiny_runs
from benchmarks.accelerator.job import Figures, Job, require_within
from dempt_jax import Translator, read_documents
from dempt_jax.config.presets import SAMPLE

#: float32's is below the error of TF32, so it fails if the device rounds the products' operands.
_TOLERANCES = {"float32": 1e-4, "bfloat16": 0.05, "int8": 0.08}


def reference(job: Job) -> Figures:
    """Trains a tiny model for a few steps, and keeps it with its results for the other parts."""
    keys = tiny_runs.tiny_llm(job.folder / "backbone") | {"train.steps": 3}
    first_step = tiny_runs.train(keys, job.folder / "work")[0]
    results = first_step | {"logprobs": _logprobs(job.folder / "work", "float32")}
    (job.folder / "results.json").write_text(json.dumps(results))
    return {"loss": first_step["loss"]}


def check(job: Job, dtype: str) -> Figures:
    """Compares the first training step, and each token's score under the reference's model."""
    folder = job.folder.with_name("reference")
    expected = json.loads((folder / "results.json").read_bytes())
    keys = tiny_runs.tiny_llm(job.folder / "backbone") | {"train.steps": 3, "backbone.dtype": dtype}
    first_step = tiny_runs.train(keys, job.folder / "work")[0]
    errors = {
        name: abs(first_step[name] / expected[name] - 1) for name in ("loss", "gradient_norm")
    }
    # Log-probabilities lie around -log(vocabulary) in any case, so their spread is the yardstick.
    differences = np.subtract(_logprobs(folder / "work", dtype), expected["logprobs"])
    errors["logprobs"] = float(np.sqrt(np.mean(differences**2)) / np.std(expected["logprobs"]))
    return require_within(errors, _TOLERANCES[dtype])


def _logprobs(model: Path, dtype: str) -> list[float]:
    source, target = read_documents(SAMPLE / "valid.fr"), read_documents(SAMPLE / "valid.en")
    scores = Translator.load(model, dtype=dtype).score(source, target)
    return [logprob for score in scores for logprob in score.token_logprobs]
