"""Times the package and its peers in turn, on the same backbone, documents and cores."""

import argparse
import contextlib
import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.speed.measures import MEASURES, Measure
from benchmarks.speed.processes import call, new_process, next_round
from benchmarks.speed.report import report
from benchmarks.speed.workload import Workload


def parse(arguments: list[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.speed", description=__doc__)
    add = parser.add_argument
    add(
        "--backbone",
        default="HuggingFaceTB/SmolLM2-135M",
        help="a Llama's id or folder; random-7b and random-tiny need no download",
    )
    add("--model", type=Path, help="a DeMPT model to translate with (default: an untrained one)")
    add("--measures", nargs="+", choices=MEASURES, default=list(MEASURES))
    add("--rounds", type=int, default=3, help="`scaling` takes the longest, and has only one")
    add("--steps", type=int, help="training steps in a round (default: 1 on a CPU, else 20)")
    add("--sentences", type=int, help="to translate in a round (default: 96 on a CPU, else 2048)")
    add("--sequences", type=int, default=64, help="in greedy generation")
    add("--peer-batch", type=int, help="PyTorch's sentences in a search (default: 16, or 32)")
    add("--peer-slots", type=int, help="in PyTorch's micro-batches (default: 2048, or 4096)")
    add("--other-llama-cpp", metavar="PROGRAM", help="llama-batched-bench of a second build")
    add("--json", type=Path, help="gets the figures of every round, as each measure ends")
    return parser.parse_args(arguments)


def compete(measure: Measure, workload: Workload, rounds: int) -> dict[str, Any]:
    """Runs a measure, and returns each contestant's rounds, or the reason why it cannot run.

    On a CPU the contestants alternate, so that a slow spell of the machine hits them alike. An
    accelerator holds only one of them at a time, so there each runs all its rounds in turn.
    """
    results: dict[str, Any] = {name: [] for name in measure.contestants}
    for heat in [list(results)] if workload.platform == "cpu" else [[name] for name in results]:
        with contextlib.ExitStack() as stack:
            processes = {name: stack.enter_context(new_process()) for name in heat}
            for name in heat * rounds:
                if isinstance(results[name], str):
                    continue
                entry, options = measure.contestants[name]
                try:
                    figures = processes[name].submit(next_round, entry, workload, options).result()
                except (ModuleNotFoundError, NotImplementedError) as error:
                    results[name] = str(error)
                    continue
                results[name].append(figures)
                print(f"{measure.title}: {name}: {figures['value']:.3g}", file=sys.stderr)
    return results


def main() -> None:
    args = parse()
    if not os.environ.get("DEMPT_DATA"):
        print("DEMPT_DATA is not set, so the short sample documents are used.", file=sys.stderr)
    os.environ.pop("JAX_COMPILATION_CACHE_DIR", None)  # A cache would hide the compile times.
    results, workloads = {}, {}
    with tempfile.TemporaryDirectory(prefix="dempt-speed-") as folder:
        for name in args.measures:
            entry = MEASURES[name].preparation
            if entry not in workloads:
                Path(folder, entry).mkdir()
                with new_process() as process:
                    workloads[entry] = process.submit(
                        call, entry, args, Path(folder, entry)
                    ).result()
            rounds = 1 if name == "scaling" else args.rounds
            results[name] = compete(MEASURES[name], workloads[entry], rounds)
            if args.json:
                args.json.write_text(json.dumps(results))
    print(report(results))


if __name__ == "__main__":
    main()
