import contextlib
import json
from pathlib import Path

import pytest

from dempt_jax.backends.interface import Draft, Reply
from dempt_jax.backends.local.backend import LocalBackend
from dempt_jax.cli.backend_flags import LocalChoice
from tests.support.scripted import shouted


@pytest.fixture
def sync(dempt, tiny_default, monkeypatch):
    """Runs `sync` in an empty folder, with a model that writes its source in capitals.

    `sync.project` writes `dempt.toml`. `sync.asked` has the latest run's requests to the model, and
    `sync.loads` counts how often that run loaded one.
    """

    def run(*arguments):
        run.asked, run.loads = [], 0
        return dempt("sync", *arguments)

    def project(*files, langs=("en",), rest=""):
        keys = {"source_lang": "fr", "target_langs": langs}
        lines = "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())
        entries = ", ".join(own if own.startswith("{ ") else json.dumps(own) for own in files)
        Path("dempt.toml").write_text(f"{lines}files = [{entries}]\n{rest}")

    def poll(_):
        answered, waiting[:] = waiting[:], []
        run.asked += [request for request in answered if not request.retry]
        return [(r, Reply([Draft(run.model(r.source), -1.0, len(r.source))])) for r in answered]

    def counted(choice):
        """Loads the model only once, to save time."""
        run.loads += 1
        loaded.extend([] if loaded else [stack.enter_context(open_backend(choice))])
        return contextlib.nullcontext(loaded[0])

    waiting, loaded, open_backend = [], [], LocalChoice.open_backend
    monkeypatch.setattr(LocalBackend, "submit", lambda _, request: waiting.append(request))
    monkeypatch.setattr(LocalBackend, "poll", poll)
    monkeypatch.setattr(LocalChoice, "open_backend", counted)
    run.project, run.model, run.forget_requests = project, shouted, waiting.clear
    run.sources = lambda: sorted(request.source for request in run.asked)
    with contextlib.ExitStack() as stack:
        yield run
