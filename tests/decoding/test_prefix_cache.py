"""The prefix cache reads fewer tokens, and changes no translation."""

import jax
import numpy as np
import pytest

from dempt_jax import Translator
from dempt_jax.decoding import prefix_cache
from dempt_jax.decoding.prefix_cache import PrefixCache
from tests.support.marks import slow
from tests.support.tiny import SOURCES, adapted

pytestmark = pytest.mark.skipif(jax.device_count() > 1, reason="a mesh has no prefix cache")

KEYS = {"context.target": True, "context.tokens": 70, "context.policy": "shared"}
DOCUMENTS = [[*SOURCES[0], *SOURCES[2]], list(SOURCES[2])]
SEARCH = {"length_ratio": 0.4, "beam": 2, "batch_size": 2}


@pytest.fixture(autouse=True)
def read(monkeypatch):
    """Makes the stretches short, and lists where each one that is read starts."""
    starts, extended = [], PrefixCache._extended
    monkeypatch.setattr(prefix_cache, "_STRETCHES", (8, 24))
    monkeypatch.setattr(prefix_cache, "_SOURCES", (32,))
    monkeypatch.setattr(PrefixCache, "_extended", lambda *x: starts.append(x[3]) or extended(*x))
    return starts


@pytest.mark.parametrize(
    ("family", "keys"),
    [
        ("llama", {"prompt.lora_rank": 2}),
        ("mistral", {"system": "cmt_pt", "context.policy": "disjoint"}),
        ("llama", {"context.merged": True}),
        slow("bloom", {"system": "mpt", "context.merged": True, "context.policy": "sliding"}),
    ],
    ids=str,
)
def test_the_output_is_that_without_it(backbones, monkeypatch, read, family, keys):
    translator = Translator(adapted(backbones[family][0], KEYS | keys)[0])
    cached = translator.records(DOCUMENTS, **SEARCH)
    assert read
    monkeypatch.setattr(PrefixCache, "takes", lambda *_: False)
    plain = translator.records(DOCUMENTS, **SEARCH)
    assert [r.translation for r in cached] == [r.translation for r in plain]
    np.testing.assert_allclose(*([r.confidence for r in own] for own in (cached, plain)), 1e-3)


def test_a_context_is_read_once_unless_there_is_no_room_for_it(llama, monkeypatch, read):
    translator = Translator(adapted(llama, KEYS | {"prompt.lora_rank": 2})[0])
    documents = [list(SOURCES[0][:4]), list(SOURCES[2][:4])]
    roomy = translator.translate(documents, **SEARCH)
    assert read.count(0) == len(documents)
    read.clear()
    monkeypatch.setattr(prefix_cache, "_MOST_BYTES", 1)
    assert translator.translate(documents, **SEARCH) == roomy and read.count(0) > len(documents)


def test_a_document_goes_on_before_another_starts(llama, monkeypatch, read):
    """Else many documents would push each other's contexts out of the cache."""
    translator = Translator(adapted(llama, KEYS | {"prompt.lora_rank": 2})[0])
    monkeypatch.setattr(prefix_cache, "_MOST_BYTES", 1)
    translator.translate([list(SOURCES[0][:3]), list(SOURCES[2][:3])], **SEARCH | {"batch_size": 1})
    assert read.count(0) == 2
