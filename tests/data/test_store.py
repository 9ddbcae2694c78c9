"""Tests the cached corpus against documents that are read and tokenised in memory."""

import os
import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dempt_jax import DemptError, read_documents
from dempt_jax.config.schema import ParallelFiles
from dempt_jax.data.builder import ExampleBuilder
from dempt_jax.data.corpora import StoredPair
from dempt_jax.data.examples import measure
from dempt_jax.data.store import StoredText
from dempt_jax.formats.common import stream as lines
from dempt_jax.formats.corpus import read_parallel
from dempt_jax.formats.input_file import InputFile
from dempt_jax.formats.plain import clean_lines
from dempt_jax.text.framing import Framing
from dempt_jax.text.tokenizer import HubTokenizer
from dempt_jax.training.config import load_config
from tests.support.files import side

FRAMING = Framing(1, 2, context_before=(3, 4), source_before=(5,), source_after=(6,))
LINES = st.sampled_from(["Le chat dort.", "Il a faim.", "Elle court. " * 9, "", "<d>"])
TAILS = st.sampled_from(["", "\n\n", "<d>\n", "<d>\n\n", "Bonjour.\n"])


@pytest.fixture(scope="module")
def tokenizer(llama):
    return HubTokenizer.load(llama)


@given(st.lists(LINES), TAILS, TAILS, st.sampled_from(["sliding", "shared"]))
def test_examples_and_refusals(tmp_path_factory, tokenizer, body, one, other, policy):
    folder, text = tmp_path_factory.mktemp("store"), "".join(f"{x}\n" for x in ["Il.", *body])
    (folder / "a").write_text(text + one)
    (folder / "b").write_text(text.replace("chat", "cat") + other, "utf-16", newline="\r\n")
    files = ParallelFiles(str(folder / "a"), str(folder / "b"))
    try:
        sides = read_parallel(files.source, files.target)
    except DemptError as expected:
        with pytest.raises(DemptError) as found:
            StoredPair.read("x", files)
        assert str(found.value) == str(expected)
        return
    keys = {"context.tokens": 12, "context.policy": policy}
    builder = ExampleBuilder(load_config("base", keys).context, FRAMING)
    tokens = [[tokenizer.encode_sentences(d) for d in side] for side in sides]
    expected = [
        e
        for e in builder.from_documents(*tokens)
        if all(0 < len(side[e.document][e.sentence]) <= 16 for side in tokens)
    ]
    found = StoredPair.read("x", files).examples(tokenizer, builder, 16)
    seen = [
        [(e.document, e.sentence, e.context, e.source, e.labels) for e in x]
        for x in (found, expected)
    ]
    assert seen[0] == seen[1]
    np.testing.assert_array_equal(found.sizes().slots, measure(expected).slots)


def test_work_is_done_again_only_for_other_text_another_tokeniser_or_damage(
    llama, tmp_path, monkeypatch
):
    monkeypatch.setenv("DEMPT_CACHE", str(tmp_path / "cache"))
    calls, encode = [], HubTokenizer.encode_sentences
    monkeypatch.setattr(HubTokenizer, "encode_sentences", lambda *a: calls.append(1) or encode(*a))

    def tokens(name, text, tokenizer):
        (tmp_path / name).write_text(text)
        stored = StoredText(InputFile(str(tmp_path / name), side()))
        return stored.tokenised(tokenizer).tokens.tolist(), len(calls)

    first, _ = tokens("a", "Le chat.\n", HubTokenizer.load(llama))
    assert tokens("moved", "Le chat. \r\n", HubTokenizer.load(llama)) == (first, 1)
    (path,) = tmp_path.glob("cache/data/tokens-*/tokens")
    path.write_bytes(b"\0")
    assert tokens("a", "Le chat.\n", HubTokenizer.load(llama)) == (first, 2)
    assert tokens("a", "Le char.\n", HubTokenizer.load(llama))[0] != first
    other = HubTokenizer.load(llama)
    other._backend.add_tokens(["Le chat"])
    assert tokens("a", "Le chat.\n", other)[0] != first


def test_a_pipe_and_no_place_for_the_cache(corpus, tmp_path, monkeypatch):
    monkeypatch.setenv("DEMPT_CACHE", str(corpus[0]))
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[corpus[0].read_bytes()], daemon=True).start()
    assert StoredText(InputFile(str(pipe), side())).documents() == read_documents(corpus[0])


@given(
    st.lists(st.text("aé€😀 \u2028", max_size=9), max_size=6),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.integers(4, 30),
)
def test_where_blocks_end_changes_no_line(texts, encoding, end, block):
    content = "".join(text + end for text in texts).encode(encoding)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lines, "_BLOCK", block)
        assert list(clean_lines(lines.Stream("x", content))) == [text.strip() for text in texts]
        if encoding == "utf-8" and end != "\r":
            with pytest.raises(DemptError, match=f"line {len(texts) + 1}:"):
                list(lines.Stream("x", content + b"a\xffb\n").lines())
