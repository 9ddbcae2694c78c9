"""Times this package on Llama-2-7B's shape, with the entries of the speed benchmark."""

import os
import statistics
from dataclasses import replace
from typing import NamedTuple

from benchmarks.accelerator.corpus import write_corpus
from benchmarks.accelerator.device import require_accelerator
from benchmarks.accelerator.device_weights import weights_made_on_device
from benchmarks.accelerator.job import Figures, Job
from benchmarks.accelerator.rounds import first_round, load_workload, save_workload
from benchmarks.speed import ours, preparation
from benchmarks.speed.__main__ import parse
from benchmarks.speed.random_backbone import SHAPES, write_weightless_backbone

#: The paper's context policy, and the only one that the PyTorch peer has.
_POLICY = "sliding"


class Size(NamedTuple):
    """How much work is timed."""

    shape: str
    #: The corpus's documents, and its distinct words.
    documents: int
    words: int
    #: The sentences to translate, and the steps to train.
    sentences: int
    steps: int


_FULL = Size("random-7b", documents=50, words=10_000, sentences=384, steps=10)
_TINY = Size("random-tiny", documents=1, words=150, sentences=4, steps=1)


def prepare(job: Job) -> Figures:
    """Saves an untrained DeMPT model, and the tokenised documents that both libraries get."""
    require_accelerator(job)
    size = _TINY if job.tiny else _FULL
    os.environ["DEMPT_DATA"] = str(job.folder)
    data, backbone = preparation.data_folder(), job.folder / "backbone"
    write_corpus(data, size.documents, size.words)
    write_weightless_backbone(backbone, SHAPES[size.shape], sorted(data.glob("train.*")))
    flags = parse(
        [f"--backbone={backbone}", f"--sentences={size.sentences}", f"--steps={size.steps}"]
    )
    with weights_made_on_device():
        workload = preparation.prepare(flags, job.folder)

    # Random weights seldom end a translation, so the limit is a real translation's length.
    examples = workload.train_examples
    source = statistics.mean(len(example.source) for example in examples)
    target = statistics.mean(len(example.labels) for example in examples)
    decode = replace(workload.decode, beam=4, length_ratio=target / source, length_margin=1)
    save_workload(job, replace(workload, decode=decode))
    return {
        **size._asdict(),
        "source_tokens_a_sentence": source,
        "target_tokens_a_sentence": target,
    }


def train(job: Job) -> Figures:
    with weights_made_on_device():
        return first_round(ours.train(load_workload(job), _POLICY))


def decode(job: Job) -> Figures:
    with weights_made_on_device():
        return first_round(ours.decode(load_workload(job), _POLICY))
