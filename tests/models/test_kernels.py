"""Compares each attention kernel, and its gradients, with PyTorch's attention."""

import functools
import logging

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch

from dempt_jax.models.kernels.choice import verified_kernel
from dempt_jax.models.kernels.chunked import chunked_attention
from dempt_jax.models.kernels.fused import cudnn_attention, splash_attention
from dempt_jax.models.kernels.operands import AttentionPattern
from dempt_jax.models.llm.loading import find_backbone

KERNELS = {
    "chunked": chunked_attention,
    "cudnn-operands": functools.partial(cudnn_attention, portable=True),
    "splash": functools.partial(splash_attention, interpret=True),
}
QUERIES, PREFIX, HEADS, KV_HEADS, SIZE = 261, 38, 4, 2, 12


def operands(alibi):
    """Makes two rows of packed sequences after a prefix, with positions too great for bfloat16."""
    rng, keys = np.random.default_rng(0), PREFIX + QUERIES
    shapes = (2, QUERIES, HEADS, SIZE), *[(2, KV_HEADS, keys, SIZE)] * 2, (2, QUERIES, HEADS, SIZE)
    arrays = [np.float32(jnp.asarray(rng.normal(size=s) * 0.7, jnp.bfloat16)) for s in shapes]
    segments = (rng.random((2, QUERIES)) < 0.02).cumsum(1)
    own = (segments[:, :, None] == segments[:, None]) & np.tri(QUERIES, dtype=bool)
    visible = np.concatenate([rng.random((2, QUERIES, PREFIX)) < 0.5, own], 2)
    positions = np.arange(keys, dtype=np.int32) + np.int32([[0], [701]])
    return arrays, AttentionPattern(
        visible, positions, np.float32([0.707, 0.3, 0.05, 0.004]) if alibi else None
    )


def expected(arrays, pattern):
    query, key, value = (torch.tensor(x, requires_grad=True) for x in arrays[:3])
    distances = pattern.positions[:, None, None] - pattern.positions[:, None, PREFIX:, None]
    bias = 0 if pattern.slopes is None else pattern.slopes[:, None, None] * distances
    mask = torch.tensor(np.float32(np.where(pattern.visible[:, None], bias, -np.inf)))
    output = torch.nn.functional.scaled_dot_product_attention(
        query.transpose(1, 2), key, value, mask, scale=1.0, enable_gqa=True
    ).transpose(1, 2)
    return output.detach(), *torch.autograd.grad(
        output, (query, key, value), torch.tensor(arrays[3])
    )


@pytest.mark.parametrize("name", KERNELS)
@pytest.mark.parametrize(
    ("alibi", "dtype", "tolerance"),
    [(False, "float32", 1e-4), (True, "float32", 3e-4), (True, "bfloat16", 0.06)],
)
def test_outputs_and_gradients(name, alibi, dtype, tolerance):
    (arrays, pattern), kernel = operands(alibi), KERNELS[name]

    @jax.jit
    def ours(pattern, *arrays):
        output, pull = jax.vjp(lambda *x: kernel(*x, pattern), *arrays[:3])
        return output, *pull(arrays[3])

    found = ours(pattern, *(jnp.asarray(x, dtype) for x in arrays))
    for a, b in zip(found, expected(arrays, pattern), strict=True):
        assert a.dtype == dtype
        np.testing.assert_allclose(np.float32(a), b, 0, tolerance)


@pytest.mark.parametrize("alibi", [False, True])
def test_cudnn_gets_a_bias_only_for_alibi_and_a_key_for_every_query(monkeypatch, alibi):
    (arrays, pattern), given = operands(alibi), {}
    pattern.visible[:, -3:] = False

    def record(query, key, value, **options):
        given.update(options)
        return query

    monkeypatch.setattr(jax.nn, "dot_product_attention", record)
    cudnn_attention(*arrays[:3], pattern)
    assert (given["mask"] is None, given["bias"] is None) == (alibi, not alibi)
    visible = np.asarray(given["bias"] > -1e4 if alibi else given["mask"])[:, 0]
    assert visible.dtype == bool and visible.any(-1).all()
    real = np.s_[:, : QUERIES - 3, : PREFIX + QUERIES]
    np.testing.assert_array_equal(visible[real], pattern.visible[real])


def test_a_kernel_that_fails_or_errs_is_replaced(backbones, caplog):
    architecture = find_backbone(str(backbones["bloom"][0])).architecture

    def without_alibi(query, key, value, pattern):
        return chunked_attention(query, key, value, pattern._replace(slopes=None))

    def unsupported(*_):
        raise NotImplementedError("too old a chip")

    with caplog.at_level(logging.WARNING):
        working = KERNELS["cudnn-operands"]
        assert verified_kernel(working, architecture, alibi=True) is working and not caplog.text
        assert verified_kernel(without_alibi, architecture, alibi=True) is chunked_attention
        assert verified_kernel(unsupported, architecture, alibi=True) is chunked_attention
    assert "results are wrong" in caplog.text and "too old a chip" in caplog.text
