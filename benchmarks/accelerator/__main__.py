"""Checks a GPU or a TPU and times the 7B shape on it, with no download, in under 9 minutes."""

import argparse
import os
import shutil
import signal
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from benchmarks.accelerator import report
from benchmarks.accelerator.parts import DEVICE, PARTS, TOTAL_SECONDS, select
from benchmarks.accelerator.runner import Runner
from dempt_jax.errors import DemptError
from dempt_jax.files import write_json

_MAX_JOBS = 8


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.accelerator", description=__doc__)
    add, names = parser.add_argument, [part.name for part in PARTS]
    add("--json", type=Path, metavar="FILE", help="gets all results, as each part ends")
    add("--tiny", action="store_true", help="a tiny shape instead of 7B, which a CPU can run")
    add(
        "--parts",
        nargs="+",
        choices=names,
        default=names,
        metavar="PART",
        help=f"only these, of: {', '.join(names)}",
    )
    add("--jobs", type=int, help="untimed parts at once (default: half the cores; 1 on a TPU)")
    add("--time-factor", type=float, default=1.0, help="multiplies every time limit")
    add(
        "--peer-python",
        default=sys.executable,
        metavar="PROGRAM",
        help="a Python with PyTorch's CUDA build (default: this one)",
    )
    args = parser.parse_args()
    if not args.time_factor > 0 or (args.jobs is not None and args.jobs < 1):
        parser.error("--jobs and --time-factor must be positive")
    if not (peer_python := shutil.which(args.peer_python)):
        parser.error(f"--peer-python: there is no program {args.peer_python}")
    args.peer_python = os.path.abspath(peer_python)
    return args


def default_jobs(platform: str | None) -> int:
    """Chooses how many untimed parts run at once. Only one process can hold a TPU."""
    if platform not in ("cpu", "gpu"):
        return 1
    return min(max((os.cpu_count() or 1) // 2, 1), _MAX_JOBS)


def check(args: argparse.Namespace, folder: Path) -> bool:
    """Runs the parts in `folder`, prints the summary, and returns whether none went wrong."""
    deadline = time.monotonic() + TOTAL_SECONDS * args.time_factor
    parts = [replace(p, seconds=p.seconds * args.time_factor) for p in select(args.parts)]

    def save() -> None:
        if args.json:
            unfinished = {part.name: {"status": "unfinished"} for part in parts}
            results = {"tiny": args.tiny, "parts": unfinished | runner.outcomes}
            write_json(args.json, results | {"speed": report.speed(runner.outcomes)})

    def on_outcome(name: str) -> None:
        save()
        print(report.describe_part(name, runner.outcomes[name]), flush=True)

    runner = Runner(folder, args.tiny, on_outcome, args.peer_python)
    save()
    device, *others = parts
    runner.run([device], deadline)
    platform = runner.outcomes[DEVICE.name].get("figures", {}).get("platform")
    timed = [part for part in others if part.timed]
    runner.run(
        [part for part in others if not part.timed],
        deadline=deadline - sum(part.seconds for part in timed),
        jobs=args.jobs or default_jobs(platform),
    )
    runner.run(timed, deadline)
    print(report.summary(runner.outcomes, args.tiny))
    return not report.unsuccessful(runner.outcomes)


def main() -> int:
    args = parse()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # The parts are then ended too.
    try:
        with tempfile.TemporaryDirectory(prefix="dempt-accelerator-") as folder:
            return 0 if check(args, Path(folder)) else 1
    except (DemptError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
