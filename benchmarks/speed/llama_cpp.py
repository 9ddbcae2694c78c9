"""Runs llama.cpp's own benchmark of parallel generation, on the backbone converted to GGUF."""

import json
import os
import shutil

import gguf

from benchmarks.speed.gguf_file import write_gguf
from benchmarks.speed.processes import new_process, run_program
from benchmarks.speed.workload import GREEDY_OUTPUT, GREEDY_SOURCE, READ_TOKENS, Rounds, Workload

#: Flash attention on and off. Which is faster depends on the build's instruction set.
_SETTINGS = ["-fa", "on"], ["-fa", "off", "-ctk", "f32", "-ctv", "f32"]


def greedy(w: Workload, kind: str | None = None, sequences: int | None = None) -> Rounds:
    """Measures generated tokens per second."""
    prompt = w.prompt_length + GREEDY_SOURCE
    return _rounds(w, kind, "speed_tg", prompt, GREEDY_OUTPUT, sequences or w.sequences)


def read(w: Workload, kind: str) -> Rounds:
    """Measures the tokens per second in one pass over a text."""
    return _rounds(w, kind, "speed_pp", READ_TOKENS, 1, 1)


def _rounds(
    w: Workload, kind: str | None, figure: str, prompt: int, output: int, sequences: int
) -> Rounds:
    """Yields one of the program's figures, with the faster of the attention settings."""
    if not shutil.which(program := w.llama_cpp):
        raise NotImplementedError(f"there is no {program}; name it with --llama-cpp")
    kind = kind or ("F32" if w.platform == "cpu" else "BF16")
    if not (path := w.folder / f"{kind}.gguf").exists():
        with new_process() as process:  # A program's peak memory includes its parent's.
            process.submit(write_gguf, w.backbone, path, gguf.GGMLQuantizationType[kind]).result()
    options = {
        "--model": path,
        "--threads": len(os.sched_getaffinity(0)),
        "--ctx-size": sequences * (prompt + output + 1),
        "-npp": prompt,
        "-ntg": output,
        "-npl": sequences,
        "--output-format": "jsonl",
    }

    def measure(settings: list[str]) -> dict[str, float]:
        # `-pps` encodes one prompt and copies it to every sequence, which only shortens the wait.
        flags = [x for pair in options.items() for x in pair]
        printed, _, peak = run_program([program, *flags, "-pps", *settings])
        (line,) = (line for line in printed.splitlines() if f'"{figure}"' in line)
        return {"value": json.loads(line[line.index("{") :])[figure], "peak": peak}

    first, best = max(((measure(s), s) for s in _SETTINGS), key=lambda trial: trial[0]["value"])
    yield first
    while True:
        yield measure(best)
