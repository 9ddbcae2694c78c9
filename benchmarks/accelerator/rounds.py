"""What both libraries' timed parts share: the workload's file and the form of their figures."""

import pickle

from benchmarks.accelerator.job import Figures, Job
from benchmarks.speed.workload import Rounds, Workload

_FILE = "workload.pickle"


def save_workload(job: Job, workload: Workload) -> None:
    (job.folder / _FILE).write_bytes(pickle.dumps(workload))


def load_workload(job: Job) -> Workload:
    """Reads what the part `workload` has saved."""
    return pickle.loads((job.folder.with_name("workload") / _FILE).read_bytes())


def first_round(rounds: Rounds) -> Figures:
    """Runs one round of a speed benchmark's entry, and returns the figures that it has."""
    found = next(rounds)
    figures = {
        "sentences_a_second": found["value"],
        "useful_flops": found["flops"] * 1e9 if "flops" in found else None,
        "useful_share_of_slots": found.get("useful"),
        "compile_seconds": found.get("compile"),
        "peak_bytes": found.get("peak"),
    }
    if outputs := found.get("outputs"):
        figures["output_tokens_a_sentence"] = sum(map(len, outputs)) / len(outputs)
    return {name: float(value) for name, value in figures.items() if value is not None}
