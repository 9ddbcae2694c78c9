"""The engine, run to its end or replaced by a script."""

from dempt_jax.backends.local import backend
from dempt_jax.decoding.engine import Engine
from dempt_jax.decoding.intake import Search


def search_examples(model, examples, config):
    """Each example with its best hypothesis, in the order in which they end."""
    engine = Engine(model, config)
    for example in examples:
        engine.submit(example)
    return [(search.example, hypothesis) for search, (hypothesis,) in engine.results()]


def script_engine(monkeypatch, write):
    """Makes translation take what `write(example)` finds, and end the latest search first."""

    class Scripted:
        def __init__(self, model, config, policy):
            self.model, self.config, self.searches = model, config, []

        def submit(self, example, terms=(), again=False):
            self.searches.append(search := Search(example, terms))
            return search

        def step(self):
            search = self.searches.pop()
            found = write(search.example)
            return [(search, found if isinstance(found, list) else [found])]

    monkeypatch.setattr(backend, "Engine", Scripted)
