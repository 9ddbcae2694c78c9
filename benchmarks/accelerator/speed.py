"""Times this package on Llama-2-7B's shape, with the entries of the speed benchmark."""

import os
import statistics
from dataclasses import replace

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


def prepare(job: Job) -> Figures:
    """Saves an untrained DeMPT model, and the tokenised documents that both libraries get."""
    require_accelerator(job)
    shape, documents, sentences, steps = (
        ("random-tiny", 1, 4, 1) if job.tiny else ("random-7b", 50, 384, 10)
    )
    os.environ["DEMPT_DATA"] = str(job.folder)
    data, backbone = preparation.data_folder(), job.folder / "backbone"
    write_corpus(data, documents)
    write_weightless_backbone(backbone, SHAPES[shape], sorted(data.glob("train.*")))
    flags = parse([f"--backbone={backbone}", f"--sentences={sentences}", f"--steps={steps}"])
    with weights_made_on_device():
        workload = preparation.prepare(flags, job.folder)

    # Random weights never end a translation, so the limit is a real translation's length.
    examples = workload.train_examples
    source = statistics.mean(len(example.source) for example in examples)
    target = statistics.mean(len(example.labels) for example in examples)
    decode = replace(workload.decode, beam=4, length_ratio=target / source, length_margin=1)
    save_workload(job, replace(workload, decode=decode))
    return {
        "shape": shape,
        "sentences": sentences,
        "steps": steps,
        "source_tokens_a_sentence": source,
        "target_tokens_a_sentence": target,
    }


def train(job: Job) -> Figures:
    with weights_made_on_device():
        return first_round(ours.train(load_workload(job), _POLICY))


def decode(job: Job) -> Figures:
    with weights_made_on_device():
        return first_round(ours.decode(load_workload(job), _POLICY))
