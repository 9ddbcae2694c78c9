"""Times the package and its peers in turn, on the same backbone, documents and cores."""

import argparse
import contextlib
import json
import os
import sys
import tempfile
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

from benchmarks.speed.measures import MEASURES, Measure
from benchmarks.speed.processes import call, new_process, next_round
from benchmarks.speed.report import machine, report
from benchmarks.speed.workload import BATCH_TOKENS, Workload


def parse(arguments: list[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.speed", description=__doc__)
    add = parser.add_argument
    add(
        "--backbone",
        default="HuggingFaceTB/SmolLM2-135M",
        help="a Llama's id or folder; random-7b and random-tiny need no download",
    )
    add("--model", type=Path, help="a DeMPT model to translate with (default: an untrained one)")
    meaning = "; ".join(f"{name} ({measure.title})" for name, measure in MEASURES.items())
    add(
        "--measures", nargs="+", choices=MEASURES, default=[*MEASURES], metavar="NAME", help=meaning
    )
    add("--rounds", type=int, default=3, help="timings of each contestant (default: 3; scaling: 1)")
    add("--steps", type=int, help="training steps in a round (default: 1 on a CPU, else 20)")
    add("--sentences", type=int, help="to translate in a round (default: 96 on a CPU, else 2048)")
    add("--sequences", type=int, default=64, help="in greedy generation")
    add("--peer-batch", type=int, help="in PyTorch's search (default: 16 on a CPU, else 32)")
    add(
        "--peer-slots",
        type=int,
        help="in PyTorch's micro-batches (default: 2048 on a CPU, else 4096)",
    )
    add("--batch-tokens", type=int, default=BATCH_TOKENS, help="in a training step")
    add("--llama-cpp", default="llama-batched-bench", metavar="PROGRAM", help="llama.cpp's timer")
    add("--skip", nargs="+", default=[], metavar="CONTESTANT", help="as the table names it")
    add("--in-turn", action="store_true", help="holds one contestant in memory at a time")
    add("--json", type=Path, help="gets the figures of every round, as each measure ends")
    return parser.parse_args(arguments)


def compete(measure: Measure, workload: Workload, rounds: int, in_turn: bool) -> dict[str, Any]:
    """Runs a measure, and returns each contestant's rounds, or the reason why it cannot run.

    The contestants alternate, so that a slow spell of the machine hits them alike, unless they
    must run `in_turn`.
    """
    results: dict[str, Any] = {name: [] for name in measure.contestants}
    for heat in [[name] for name in results] if in_turn else [list(results)]:
        with contextlib.ExitStack() as stack:
            processes = {name: stack.enter_context(new_process()) for name in heat}
            for name in heat * rounds:
                _run_round(measure, name, processes[name], workload, results)
    return results


def _run_round(
    measure: Measure, name: str, process: Executor, workload: Workload, results: dict[str, Any]
) -> None:
    """Adds a round to the contestant's `results`, or replaces them by why it cannot run."""
    if isinstance(results[name], str):
        return
    entry, options = measure.contestants[name]
    try:
        figures = process.submit(next_round, entry, workload, options).result()
    except (ModuleNotFoundError, NotImplementedError) as error:
        results[name] = str(error)
        return
    results[name].append(figures)
    print(f"{measure.title}: {name}: {figures['value']:.3g}", file=sys.stderr)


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
            in_turn = args.in_turn or workloads[entry].platform != "cpu"
            kept = {k: v for k, v in MEASURES[name].contestants.items() if k not in args.skip}
            measure = MEASURES[name]._replace(contestants=kept)
            results[name] = compete(measure, workloads[entry], rounds, in_turn)
            if args.json:
                args.json.write_text(json.dumps({"results": results}))
    print(f"{machine()}\n\n{report(results)}")


if __name__ == "__main__":
    main()
