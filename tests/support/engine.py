"""The engine, run to its end or replaced by a script."""

from dempt_jax.decoding.engine import Engine
from dempt_jax.decoding.scheduler import Request
from dempt_jax.translation import document_translator


def search_examples(model, examples, config):
    """Each example with its best hypothesis, in the order in which they end."""
    engine = Engine(model, config)
    for example in examples:
        engine.submit(example)
    return [(request.example, hypothesis) for request, (hypothesis,) in engine.results()]


def script_engine(monkeypatch, write):
    """Makes translation take what `write(example)` finds, and end the latest request first."""

    class Scripted(Engine):
        pending = property(lambda self: len(self.requests))

        def __init__(self, model, config):
            self.model, self.config, self.requests = model, config, []

        def submit(self, example, terms=(), again=False):
            self.requests.append(Request(example, terms))

        def step(self):
            request = self.requests.pop()
            found = write(request.example)
            return [(request, found if isinstance(found, list) else [found])]

    monkeypatch.setattr(document_translator, "Engine", Scripted)
