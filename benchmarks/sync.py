"""Measures `sync` on a project of many files, of which one sentence has changed.

    python -m benchmarks.sync 100 1000

The model is a server on this machine that writes its input in capitals, so only `sync` is timed.
"""

import argparse
import contextlib
import json
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

_PARAGRAPHS = 10


class _Model(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        message = {"content": asked["messages"][-1]["content"].upper()}
        answer = json.dumps({"choices": [{"message": message, "finish_reason": "stop"}]}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    def log_message(self, *_: object) -> None:
        pass


@contextlib.contextmanager
def _endpoint() -> Iterator[str]:
    with ThreadingHTTPServer(("127.0.0.1", 0), _Model) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1"
        server.shutdown()


def _page(number: int, subject: str, verb: str) -> str:
    """Returns a page with a heading, and paragraphs of two sentences each."""
    paragraphs = (
        f"{subject} {number} {verb} **{part} fois**. Voir [la page {part}](p{part}.md) ensuite."
        for part in range(_PARAGRAPHS)
    )
    return "\n\n".join([f"# Page {number}", *paragraphs]) + "\n"


def _timed(folder: Path, expected_status: int, *arguments: str) -> float:
    started = time.perf_counter()
    command = [sys.executable, "-m", "dempt_jax", "sync", *arguments]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if result.returncode != expected_status:
        raise SystemExit(result.stderr)
    return time.perf_counter() - started


def measure(files: int, folder: Path, endpoint: str) -> str:
    """Returns a row of the table. The first run adopts translations that are there already."""
    (folder / "dempt.toml").write_text(
        'source_lang = "fr"\ntarget_langs = ["en"]\nfiles = ["{lang}/*.md"]\n'
        f'[decode]\nendpoint = "{endpoint}"\nendpoint_model = "capitals"\n'
    )
    for lang, words in {"fr": ("Le chat", "miaule"), "en": ("The cat", "mews")}.items():
        (folder / lang).mkdir()
        for number in range(files):
            (folder / lang / f"p{number}.md").write_text(_page(number, *words))
    adopting = _timed(folder, 0)
    changed = folder / "fr/p0.md"
    changed.write_text(changed.read_text().replace("# Page", "# La page"))
    checking = _timed(folder, 4, "--check")
    syncing = _timed(folder, 0, "--report=report.jsonl")
    records = map(json.loads, (folder / "report.jsonl").read_text().splitlines())
    sentences = sum(record["origin"] == "model" for record in records)
    size = (folder / "dempt.lock").stat().st_size / 1e6
    return (
        f"| {files} | {adopting:.1f} | {checking:.1f} | {syncing:.1f} | {sentences} | {size:.1f} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=int, nargs="+")
    print("| Files | Adopting, s | --check, s | sync, s | Translated | Lock, MB |")
    with _endpoint() as endpoint:
        for files in parser.parse_args().files:
            with tempfile.TemporaryDirectory() as folder:
                print(measure(files, Path(folder), endpoint), flush=True)


if __name__ == "__main__":
    main()
