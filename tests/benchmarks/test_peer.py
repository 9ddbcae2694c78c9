"""The PyTorch peer must do the package's work, or the benchmark's ratios mean nothing."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from benchmarks.speed.torch_dempt import TorchDempt
from benchmarks.speed.torch_peer import translate
from dempt_jax.decoding.engine import Engine
from dempt_jax.decoding.scoring import score_examples
from dempt_jax.decoding.table import token_rules
from tests.support.tiny import examples_of


@pytest.fixture
def peer(llama, model_folder):
    return TorchDempt(llama, model_folder, "cpu", "float32")


def test_its_loss_is_ours_and_reaches_every_prompt(model, peer):
    examples = examples_of(model)
    loss = peer.loss(peer.prompts(), examples)
    assert -loss.item() == pytest.approx(
        sum(s.logprob for s in score_examples(model, examples)), 1e-5
    )
    assert torch.autograd.grad(loss, peer.raw)[0].abs().amax((2, 3, 4)).all()


@pytest.mark.parametrize("beam", [1, 4])
def test_its_translations_are_ours(model, peer, beam):
    examples, config = examples_of(model), replace(model.settings.decode, beam=beam, length_ratio=1)
    # With this many end tokens, some searches end of themselves and some at the limit.
    engine = Engine(model, config)
    rules = engine.first[0].rules = token_rules(model).replace(ends=np.arange(200, 206))
    for example in examples:
        engine.submit(example)
    ours = {request.example: hypothesis for request, (hypothesis,) in engine.results()}
    assert 0 < sum(result.cut for result in ours.values()) < len(examples)
    workload = SimpleNamespace(
        decode=config,
        peer_batch=4,
        start_token=int(rules.start),
        end_tokens=rules.ends.tolist(),
        banned_tokens=np.flatnonzero(rules.banned).tolist(),
    )
    expected = [ours[e].tokens[: ours[e].length].tolist() for e in examples]
    assert translate(peer, examples, workload) == expected
