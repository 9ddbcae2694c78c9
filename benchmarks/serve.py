"""Measures `dempt serve`: its rate beside `decode`'s, its latency, and its memory.

DEMPT_DATA=/path/to/data python -m benchmarks.serve --model runs/dempt
"""

import argparse
import contextlib
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np

from benchmarks.speed.preparation import data_folder
from benchmarks.speed.report import machine
from dempt_jax import Translator, read_documents

_CLIENTS = 16
_MEASURES = "rate", "latency", "memory"


@contextlib.contextmanager
def warm_server(model: str) -> Iterator[httpx.Client]:
    """Starts the command, and yields a client once `/health` answers 200."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    client = httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=None, trust_env=False)
    with tempfile.TemporaryDirectory() as folder, client:
        flags = "--model", model, "--port", str(port), "--store", f"{folder}/store.sqlite"
        started = time.perf_counter()
        with subprocess.Popen([sys.executable, "-m", "dempt_jax.serve", *flags]) as process:
            try:
                while not _is_healthy(client):
                    if process.poll() is not None:
                        sys.exit("The server did not start.")
                    time.sleep(0.5)
                print(f"Warm after {time.perf_counter() - started:.0f} s", flush=True)
                yield client
            finally:
                process.terminate()


def _is_healthy(client: httpx.Client) -> bool:
    with contextlib.suppress(httpx.TransportError):
        return client.get("/health").is_success
    return False


def metric(client: httpx.Client, name: str) -> float:
    lines = client.get("/metrics").text.splitlines()
    return next(float(line.split()[1]) for line in lines if line.startswith(f"{name} "))


def load(
    client: httpx.Client, sentences: Sequence[str], clients: int, title: str
) -> tuple[list[str], float]:
    """Has each client send one sentence after another. It returns the answers and their rate."""

    def ask(sentence: str) -> tuple[str, float]:
        sent = time.perf_counter()
        response = client.post("/translate", json={"q": sentence, "source": "fr", "target": "en"})
        return response.raise_for_status().json()["translatedText"], time.perf_counter() - sent

    started = time.perf_counter()
    with ThreadPoolExecutor(clients) as pool:
        answers, seconds = zip(*pool.map(ask, sentences), strict=True)
    rate, (median, high) = (
        len(answers) / (time.perf_counter() - started),
        np.percentile(seconds, (50, 99)),
    )
    memory = metric(client, "process_resident_memory_bytes") / 2**20
    print(
        f"{title}: {len(answers)} requests, {rate:.2f} a second; median {median:.2f} s, 99th "
        f"percentile {high:.2f} s; {memory:,.0f} MiB",
        flush=True,
    )
    return list(answers), rate


def compare_rates(client: httpx.Client, model: str, sentences: Sequence[str]) -> None:
    """`decode` gets all the sentences at once, each as a document. Its second pass is timed."""
    answers, rate = load(client, sentences, _CLIENTS, f"{_CLIENTS} clients")
    translator, documents = Translator.load(model), [[sentence] for sentence in sentences]
    translator.translate(documents, raw=False)
    started = time.perf_counter()
    expected = translator.translate(documents, raw=False)
    own = len(sentences) / (time.perf_counter() - started)
    same = sum([answer] == wanted for answer, wanted in zip(answers, expected, strict=True))
    print(f"decode: {own:.2f} a second. The server has {rate / own:.0%} of that.")
    print(f"{same} of {len(answers)} answers are decode's.", flush=True)


def measure_latency(client: httpx.Client, sentences: Sequence[str], document: str) -> None:
    alone, _ = load(client, sentences[:_CLIENTS], 1, "1 client")
    response = client.post("/api/documents", files={"file": ("long.txt", document)})
    path = f"/api/documents/{response.raise_for_status().json()['id']}"
    beside, _ = load(client, sentences[:_CLIENTS], 1, "1 client, beside a long document")
    load(client, sentences[: 4 * _CLIENTS], _CLIENTS, f"{_CLIENTS} clients, beside it")
    found = client.get(path).json()
    print(f"The document has {found['pending']} of {len(found['sentences'])} sentences to go.")
    print(
        f"{sum(map(str.__eq__, alone, beside))} of {len(alone)} answers stay the same.", flush=True
    )
    client.delete(path).raise_for_status()


def measure_memory(client: httpx.Client, requests: int) -> None:
    """The sentences are short, to save time, and all differ, so that any cache would grow."""
    for numbers in np.array_split(np.arange(requests), 5):
        sentences = [f"Il a {n} livres." for n in numbers]
        load(client, sentences, _CLIENTS, f"Up to request {numbers[-1] + 1}")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.serve", description=__doc__)
    parser.add_argument("--model", required=True, help="a French to English model")
    parser.add_argument("--measures", nargs="+", choices=_MEASURES, default=_MEASURES)
    parser.add_argument("--sentences", type=int, default=128, help="for the rate")
    parser.add_argument("--requests", type=int, default=2000, help="for the memory")
    args = parser.parse_args()
    sentences = [s for document in read_documents(data_folder() / "valid.fr") for s in document]
    print(machine(), flush=True)
    with warm_server(args.model) as client:
        compiled = metric(client, "dempt_compilations_total")
        if "rate" in args.measures:
            compare_rates(client, args.model, sentences[: args.sentences])
        if "latency" in args.measures:
            measure_latency(client, sentences, (data_folder() / "train.fr").read_text("utf-8"))
        if "memory" in args.measures:
            measure_memory(client, args.requests)
        late = metric(client, "dempt_compilations_total") - compiled
        print(
            f"{compiled:.0f} programs were compiled or loaded at the start, and {late:.0f} later."
        )


if __name__ == "__main__":
    main()
