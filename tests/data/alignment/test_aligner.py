import random
import string

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from benchmarks.align_data import MERGED, disturb
from dempt_jax.data.alignment import aligner
from dempt_jax.data.alignment.aligner import SHAPES, align_sentences
from dempt_jax.data.alignment.features import _products
from dempt_jax.data.alignment.lattice import Lattice

CYRILLIC = "".join(map(chr, range(0x430, 0x430 + 26)))


def invented(count, anchors):
    """Returns pairs in two scripts, which may share numbers, and an encoder that knows both."""
    rng = random.Random(0)
    words = ["".join(rng.choices(string.ascii_lowercase, k=rng.randint(2, 9))) for _ in range(900)]
    cipher = str.maketrans(string.ascii_lowercase, CYRILLIC)
    vectors = dict(zip(words, np.random.default_rng(0).normal(size=(900, 48)), strict=True))
    vectors |= {word.translate(cipher): vector for word, vector in vectors.items()}
    pairs = []
    for _ in range(count):
        text = " ".join(rng.choices(words, k=rng.randint(6, 25)))
        text += f" {rng.randrange(9999)}." if anchors else "."
        pairs.append((text.capitalize(), text.translate(cipher).capitalize()))

    def embed(sentences):
        split = ([word.strip(".,") for word in text.lower().split()] for text in sentences)
        return np.array([np.mean([vectors[w] for w in own if w in vectors], 0) for own in split])

    return pairs, embed


def numbers(links):
    return {(tuple(link.source), tuple(link.target)) for link in links}


@pytest.mark.parametrize("anchors", [True, False])
def test_merges_and_omissions_are_found_by_anchors_or_by_meaning(anchors):
    pairs, embed = invented(200, anchors)
    case = disturb(pairs, MERGED, random.Random(0))
    links = align_sentences(case.source, case.target, None if anchors else embed)
    assert len(numbers(links) & {*case.links}) > 0.95 * len(case.links)


@pytest.mark.parametrize("anchors", [True, False])
def test_a_missing_chapter_does_not_derail_it(anchors):
    pairs, embed = invented(500, anchors)
    source, target = zip(*pairs, strict=True)
    links = align_sentences(source[100:], target[:300] + target[450:], None if anchors else embed)
    true = {((n - 100,), (n - 150 * (n >= 450),)) for n in (*range(100, 300), *range(450, 500))}
    assert len(true - numbers(links)) <= 2


def test_the_search_grows_linearly(monkeypatch):
    sizes = []

    def counted(*arguments):
        sizes[-1] += (lattice := Lattice(*arguments)).size
        return lattice

    monkeypatch.setattr(aligner, "Lattice", counted)
    for count in (150, 1500):
        sizes.append(0)
        align_sentences(*disturb(invented(count, True)[0], MERGED, random.Random(0))[:2])
    assert sizes[1] < 12 * sizes[0]


@pytest.mark.parametrize("kind", [np.array, sparse.csr_array])
def test_products_equal_those_of_the_summed_vectors(kind):
    rng = np.random.default_rng(0)
    source, target = rng.normal(size=(2, 80, 5))
    lattice = Lattice(np.arange(81).repeat(2).reshape(-1, 2), 2, SHAPES)
    products = np.stack(_products(kind(source), kind(target), lattice), -1)
    for cell, shape in np.argwhere(lattice.before < lattice.size)[::7]:
        i, j, (a, b) = lattice.i[cell], lattice.j[cell], SHAPES[shape]
        x, y = source[i - a : i].sum(0), target[j - b : j].sum(0)
        np.testing.assert_allclose(products[cell, shape], [x @ y, x @ x, y @ y], atol=1e-4)


SIDES = st.lists(st.text("aB 1٣.:中?", max_size=12), max_size=8)


@given(SIDES, SIDES, st.sampled_from([None, lambda texts: np.zeros((len(texts), 3))]))
def test_each_sentence_is_in_one_link_in_order(source, target, embed):
    with np.errstate(divide="raise", invalid="raise"):
        links = align_sentences(source, target, embed)
    for index, side in enumerate((source, target)):
        assert [n for link in links for n in link[index]] == [n for n, s in enumerate(side) if s]
    assert all(0 <= link.score <= 1 and (link.source or link.target) for link in links)
