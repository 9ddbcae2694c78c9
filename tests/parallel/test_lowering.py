"""Lowers the steps for CUDA and TPU at the paper's sizes, without a device or weights."""

import functools

import jax
import numpy as np
import optax
import pytest

from dempt_jax.config.schema import MeshConfig
from dempt_jax.data.batch import to_batch
from dempt_jax.data.packing import Shape
from dempt_jax.decoding.beam import TokenRules
from dempt_jax.decoding.table import SearchTable, Sentence
from dempt_jax.models.kernels.chunked import chunked_attention
from dempt_jax.models.kernels.fused import cudnn_attention, splash_attention
from dempt_jax.models.llm.loading import abstract_backbone
from dempt_jax.models.llm.source import find_architecture
from dempt_jax.models.source import Start
from dempt_jax.parallel.mesh import make_mesh
from dempt_jax.systems import SYSTEMS
from dempt_jax.text.framing import Framing
from dempt_jax.training.config import load_config
from dempt_jax.training.step import TrainState, make_train_step
from tests.support import lowering
from tests.support.lowering import CALLS

NAMES = {"llama": "meta-llama/Llama-2-7b-hf", "bloom": "bigscience/bloomz-7b1-mt"}


@pytest.mark.parametrize(
    ("platform", "family", "remat"),
    [
        ("cuda", "llama", "elementwise"),
        ("cuda", "bloom", "full"),
        ("tpu", "llama", "full"),
        ("tpu", "bloom", "products"),
    ],
)
def test_training_encoding_and_search(platform, family, remat, monkeypatch):
    monkeypatch.setenv("DEMPT_KERNELS", "xla")  # As on those devices.
    config = load_config("paper")
    mesh, system = make_mesh(MeshConfig(1)), SYSTEMS[config.system].build(config, Framing(0, 1))
    backbone = abstract_backbone(find_architecture(NAMES[family]), "bfloat16").configured(
        kernel=cudnn_attention if platform == "cuda" else splash_attention, remat=remat
    )
    lower = functools.partial(lowering.lower, platform)

    variables = jax.eval_shape(lambda b: system.init(b, jax.random.key(0), Start()), backbone)
    optimizer = optax.adamw(1e-4)
    state = TrainState(variables, jax.eval_shape(optimizer.init, variables["params"]))
    batch = to_batch([], Shape(528, 240, 112), 4)
    batches = jax.tree.map(lambda x: x[None], batch)
    text = lower(make_train_step(system, optimizer, config, mesh, state), state, backbone, batches)
    assert CALLS[platform] in text

    adapter = jax.eval_shape(system.fold, backbone, variables)
    assert CALLS[platform] in lower(jax.jit(system.encode), backbone, adapter, batch)

    table = SearchTable(system.stepper(), mesh, beams=4, steps=64, rows=4, slots=256)
    rows = np.ones(4, np.int32)
    rules = TokenRules(rows[0], rows[:1], np.zeros(backbone.architecture.vocab, bool))
    portable = backbone.configured(kernel=chunked_attention)
    sentence = Sentence(jax.eval_shape(system.encode, portable, adapter, batch), rows, rows)
    search = jax.eval_shape(table.start, rules, sentence)
    assert "stablehlo.while" in lower(jax.jit(table.run), backbone, adapter, rules, search, 1.0, 1)
