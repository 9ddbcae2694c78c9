"""Measures where a model's attention goes as it reads given translations (Lupo et al. 2022)."""

import collections
import functools
import itertools
import statistics
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float
from scipy.special import entr

from dempt_jax.artifacts.model import Model
from dempt_jax.data.batch import Placement
from dempt_jax.data.examples import Example
from dempt_jax.data.packing import Shape
from dempt_jax.decoding.forward import run_batches
from dempt_jax.errors import DemptError
from dempt_jax.models.attention import LISTENER
from dempt_jax.models.source import Tree
from dempt_jax.reporting import Advance, ignore
from dempt_jax.systems.interface import ListsAttention

#: An attention layer's kind: the phases (C, S, T) of its queries, and those of its keys.
Site = tuple[str, str]
#: Markers for the prompt and for C, among the counts of how many sentences back each token is.
_PROMPT, _CONTEXT = -1, -2


class _Recorder:
    """Stands in for `System.logprobs`, and sums each site's attention weights over the layers."""

    def __init__(self) -> None:
        self.sums: dict[Site, Float[np.ndarray, "rows queries keys"]] = {}

    def __call__(self, system: Any, *arguments: Tree) -> Array:
        sites = iter(system.attention_sites())

        def listen(weights: Array) -> None:
            jax.debug.callback(functools.partial(self._add, next(sites)), weights)

        token = LISTENER.set(listen)
        try:
            logprobs = system.logprobs(*arguments)
        finally:
            LISTENER.reset(token)
        assert next(sites, None) is None
        return logprobs

    def _add(self, site: Site, weights: Array) -> None:
        self.sums[site] = self.sums.get(site, 0) + np.asarray(weights, np.float64)


#: There is one instance, as `jit` caches by identity and would compile again for a new one.
_RECORDER = _Recorder()


def attention_statistics(
    model: Model, examples: Sequence[Example], progress: Advance = ignore
) -> dict[str, dict[str, float]]:
    """Returns statistics of attention for `all` queries, and for `source`, `target` and `cross`.

    Each is a mean over a window's queries, and then over windows. `entropy` covers all queries.
    `current`, `context` and `prompt` cover the current sentence's queries, and are the shares of
    their attention on that sentence, on its context and on the prompt.
    """
    if jax.process_count() > 1:
        raise DemptError("Attention is analysed on one host. Start a single process.")
    if not isinstance(model.system, ListsAttention):
        raise DemptError(f"The system {model.settings.system} does not report its attention.")
    _RECORDER.sums.clear()
    means: dict[tuple[str, str], list[float]] = collections.defaultdict(list)
    for result, shape, places in run_batches(model, _RECORDER, model.system, examples):
        jax.block_until_ready(result)
        jax.effects_barrier()
        for row, place in places:
            window: dict[tuple[str, str], list[float]] = collections.defaultdict(list)
            for site, sums in _RECORDER.sums.items():
                for kind, name, values in _query_statistics(site, sums[row], shape, place):
                    window["all", name] += values
                    window[kind, name] += values
            for key, values in window.items():
                means[key].append(statistics.fmean(values))
        _RECORDER.sums.clear()
        progress(sum(len(place.example.sentences) for _, place in places))
    return {
        kind: {key[1]: statistics.fmean(means[key]) for key in keys}
        for kind, keys in itertools.groupby(sorted(means), lambda key: key[0])
    }


def _query_statistics(
    site: Site, sums: Float[np.ndarray, "queries keys"], shape: Shape, place: Placement
) -> Iterator[tuple[str, str, list[float]]]:
    """Yields a kind of attention, a statistic's name, and its value for each query of an example.

    The queries of C are left out, as they may serve several sentences.
    """
    queries, keys = site
    e, widths = place.example, dict(zip("CST", shape, strict=True))
    spans = {"S": (place.source, e.source_breaks), "T": (place.target, e.target_breaks)}
    back = {phase: np.full(n, _CONTEXT) for phase, n in widths.items()}
    for phase, (slots, breaks) in spans.items():
        back[phase][slots] = len(breaks) - np.searchsorted(breaks, range(slots.stop - slots.start))
    key_back = np.concatenate([back[phase] for phase in keys])
    key_back = np.pad(key_back, (sums.shape[1] - len(key_back), 0), constant_values=_PROMPT)
    for phase in queries.lstrip("C"):
        start, slots = sum(widths[p] for p in queries.partition(phase)[0]), spans[phase][0]
        weights, query_back = sums[start:][slots], back[phase][slots]
        weights = weights / weights.sum(1, keepdims=True)
        kind = "source" if phase == "S" else "target" if "T" in keys else "cross"
        yield kind, "entropy", entr(weights).sum(1).tolist()
        # In a chunk of several sentences, each is the current one for its own queries.
        counted = (query_back == 0) | bool(e.chunk_sentences)
        current = (weights * (query_back[:, None] == key_back)).sum(1)[counted]
        prompt = weights[counted][:, key_back == _PROMPT].sum(1)
        yield kind, "current", current.tolist()
        yield kind, "prompt", prompt.tolist()
        yield kind, "context", np.maximum(1 - current - prompt, 0).tolist()
