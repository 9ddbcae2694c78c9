"""A real server on loopback, in this process, over a tiny model or over a scripted search."""

import contextlib
import socket
import threading
import time
from dataclasses import replace

import httpx
import numpy as np

from dempt_jax.backends.local.backend import LocalBackend
from dempt_jax.decoding.beam import Hypothesis
from dempt_jax.decoding.engine import Engine
from dempt_jax.decoding.intake import Search
from dempt_jax.decoding.policies import fixed_tables
from dempt_jax.server.directions import Direction, Directions
from dempt_jax.server.running import Listener
from dempt_jax.server.settings import Access, Limits
from dempt_jax.server.sharing import SharedBackend
from dempt_jax.server.store import Store

#: Model-written. Any other word is copied in upper case.
WORDS = {"Mon": "My", "Ma": "My", "oncle": "uncle", "tante": "aunt", "maison": "house"}


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "It did not happen."
        time.sleep(0.01)
    return found


class ScriptedEngine:
    """Translates word by word, and `Sa` by the context. It ends its oldest request in each step.

    It waits while `gate` is clear, and `allow(n)` lets n sentences through a shut gate.
    """

    rows = 4

    def __init__(self, model):
        self.model, self.config = model, replace(model.settings.decode, raw=None)
        self.requests, self.ended, self.contexts = [], [], {}
        self.gate, self.warm, self._allowed = threading.Event(), threading.Event(), 0
        self.gate.set()
        self.warm.set()

    pending = property(lambda self: len(self.requests))
    free_rows = property(lambda self: self.rows - sum(not again for _, again in self.requests))

    def allow(self, count):
        self._allowed += count

    def warm_up(self):
        self.warm.wait()

    def submit(self, example, terms, again):
        self.requests.append((search := Search(example, terms), again))
        return search

    def cancel(self, requests):
        self.requests = [own for own in self.requests if own[0] not in requests]

    def step(self):
        if not self.requests or (not self._allowed and not self.gate.wait(0.01)):
            return []
        self._allowed = max(self._allowed - 1, 0)
        request, again = self.requests.pop(0)
        framing, decode = self.model.settings.text.framing, self.model.tokenizer.decode
        tokens = request.example.source[len(framing.source_before) : -len(framing.source_after)]
        source, context = decode(tokens), decode(request.example.context)
        self.ended.append(source)
        self.contexts[source] = context
        text = self.translate(source, context)
        texts = [text, f"Well, {text}", f"So, {text}"] if again else [text]
        return [(request, [self._found(own, unsure="peut-être" in source) for own in texts])]

    def translate(self, source, context):
        words = WORDS | {"Sa": "His" if "oncle" in context else "Her", "3": "4"}
        if "home" in context:
            words["maison"] = "home"
        translated = []
        for word in source.split():
            core = word.rstrip(".,!")
            is_item = any(sign in core for sign in "%{/@")
            translated.append(
                words.get(core, core if is_item else core.upper()) + word[len(core) :]
            )
        return " ".join(translated)

    def _found(self, text, unsure):
        (tokens,) = self.model.tokenizers[1].encode_sentences([text])
        logprob = -len(tokens) * (2.0 if unsure else 0.1)
        return Hypothesis(np.array(tokens), len(tokens), self.model.tokenizer.eos, logprob, False)


def warm_engine(model, **options):
    return Engine(model, replace(model.settings.decode, raw=None, **options), fixed_tables)


def backend_of(*engines):
    backend = LocalBackend(engines[0].model, search={"raw": None})
    for engine in engines:
        backend.add_engine(engine)
    return backend


class Running:
    """A server with a client for it. `engine` is that of its first pair."""

    def __init__(self, engines, path, port, access, limits, resources):
        self.engine, self.store = engines[0], Store(path)
        shared, settings = SharedBackend(backend_of(*engines)), (e.model.settings for e in engines)
        encoding = resources.pop("encoding", None)
        directions = [
            Direction(shared, (s.source_lang, s.target_lang), **resources) for s in settings
        ]
        self.listener = Listener(
            Directions(directions, encoding=encoding), self.store, access, limits
        )
        self.service = self.listener.parts.service
        listening = socket.create_server(("127.0.0.1", port))
        self.port = listening.getsockname()[1]
        self.url, self.failure = f"http://127.0.0.1:{self.port}", None
        self.http = httpx.Client(base_url=self.url, timeout=120, trust_env=False)
        self.thread = threading.Thread(target=self._serve, args=[listening])
        self.thread.start()

    def _serve(self, listening):
        try:
            self.listener.serve_on(listening)
        except Exception as error:
            self.failure = error

    def metric(self, name):
        lines = self.http.get("/metrics").text.splitlines()
        return next(float(line.split()[-1]) for line in lines if line.startswith(f"{name} "))

    def translate(self, text, **options):
        return self.http.post("/api/translate", json={"text": text, **options})

    def upload(self, name, content, **fields):
        content = content.encode() if isinstance(content, str) else content
        return self.http.post("/api/documents", files={"file": (name, content)}, data=fields)

    def add(self, content, name="a.txt", **fields):
        """Adds a document for review, waits for its translation, and returns its path."""
        response = self.upload(name, content, **fields)
        assert response.status_code == 201, response.text
        path = f"/api/documents/{response.json()['id']}"
        self.rows(path)
        return path

    def rows(self, path):
        """The document's sentences, once none is pending."""

        def settled():
            found = self.http.get(path).json()
            assert not found["error"]
            return not found["pending"] and found["sentences"]

        return until(settled)

    def texts(self, path):
        return [row["translation"] for row in self.rows(path)]

    def save(self, path, position, translation, **options):
        body = {"translation": translation, **options}
        return self.http.put(f"{path}/sentences/{position}", json=body)


@contextlib.contextmanager
def serving(engines, path, port=0, access=None, limits=None, wait=True, **resources):
    server = Running(engines, path, port, access or Access(), limits or Limits(), resources)
    try:
        if wait:
            until(lambda: server.service.warm.is_set() or server.service.failure, 600)
        yield server
    finally:
        server.http.close()
        for engine in engines:
            if isinstance(engine, ScriptedEngine):
                engine.gate.set()
                engine.warm.set()
        until(lambda: server.service.warm.is_set() or server.service.failure, 600)
        server.listener.should_exit = True
        server.thread.join()
        server.store.close()
    if server.failure:
        raise server.failure
