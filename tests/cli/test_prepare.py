import gzip
import http.server
import json
import threading
import time

import pytest

from dempt_jax import read_documents
from tests.support.commands import assert_refused

NAME = "news-commentary-v18.en-fr.tsv.gz"
DOCUMENTS = [
    [(f"Line {s} of text {d}.", f"Ligne {s} du texte {d}.") for s in range(3)] for d in range(50)
]
DOCUMENTS[0] += [("Only English.", ""), ("Yes.", "Une phrase bien trop longue pour cela. " * 4)]
CONTENT = gzip.compress(
    "\t\n".join(
        "".join(f"{a}\t{b}\n" for a, b in [*d, ("Thanks.", "Merci.")]) for d in DOCUMENTS
    ).encode()
)


class Handler(http.server.BaseHTTPRequestHandler):
    """Serves the corpus, and cuts each response off after the next of the server's `portions`."""

    def do_GET(self):
        if not self.path.endswith(NAME):
            return self.send_error(404)
        start = int(self.headers.get("Range", "bytes=0-")[6:-1]) * self.server.ranges
        self.server.starts.append(start)
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", str(len(CONTENT) - start))
        self.end_headers()
        self.wfile.write(CONTENT[start:][: next(self.server.portions, None)])

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("DEMPT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(time, "sleep", lambda _: None)
    monkeypatch.chdir(tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.starts, server.portions, server.ranges = [], iter([]), True
        server.flag = f"--url=http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_it_downloads_cleans_and_splits(dempt, server, tmp_path):
    arguments = "prepare", "--pair=fr-en", server.flag, "--held-out=4"
    summary = json.loads(dempt(*arguments, "--json")[1])
    assert summary["documents"] == {"train": 40, "valid": 4, "test": 4, "unused": 2}
    assert summary["dropped"] == {"an empty side": [4], "grossly unequal lengths": [5]}
    assert summary["overlap"] == {"valid in train": 4, "test in train": 4, "test in valid": 4}

    def split(folder):
        names = (f"{folder}/{name}" for name in ("train", "valid", "test"))
        return [
            [*zip(*(read_documents(f"{n}.{x}") for x in ("fr", "en")), strict=True)] for n in names
        ]

    pairs = [pair for own in split("data/fr-en") for pair in own]
    assert len({fr for fr, _ in pairs}) == 48
    assert all(
        fr[0].split()[-1] == en[0].split()[-1] and len(fr) == len(en) == 4 for fr, en in pairs
    )
    table = dempt(*arguments, "--output=same")[1]
    assert table.split()[:3] == ["Split", "Documents", "Pairs"]
    assert "Dropped for an empty side: 1 pair(s) (line 4)" in table
    dempt(*arguments, "--output=other", "--seed=1")
    assert split("same") == split("data/fr-en") != split("other") and server.starts == [0]


@pytest.mark.parametrize("ranges", [True, False])
def test_a_broken_download_goes_on(dempt, server, tmp_path, ranges):
    server.portions, server.ranges = iter([100, 0, 0, 0, 0]), ranges
    assert_refused(dempt("prepare", "--pair=fr-en", server.flag), "Cannot download", "again")
    assert dempt("prepare", "--pair=fr-en", server.flag)[0] == 0
    assert server.starts[-1] == 100 * ranges
    assert (tmp_path / "cache/downloads" / NAME).read_bytes() == CONTENT


def test_refusals(dempt, server, tmp_path):
    assert_refused(dempt("prepare", "--pair=fr-xx", server.flag), "There is no http", "--source")
    assert_refused(dempt("prepare", "--pair=fr", server.flag), "two languages")
    for lang in ("fr", "en"):
        (tmp_path / f"train.{lang}").write_text("a\nb\nc\n")
    local = "prepare", "--pair=fr-en", "--source=train.fr", "--target=train.en"
    assert_refused(dempt(*local, "--output=."), "also an input")
    assert_refused(dempt(*local), "1 usable document", "--format sentences")
    assert dempt(*local, "--format=sentences")[0] == 0
