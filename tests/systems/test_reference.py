"""Compares the packed JAX implementation of DeMPT and MPT with a plain PyTorch one."""

import functools
import json
from dataclasses import asdict

import jax
import numpy as np
import pytest
import safetensors.torch
import torch

from dempt_jax import Translator
from dempt_jax.artifacts.folder import save_model
from dempt_jax.data.batch import to_batch
from dempt_jax.data.packing import Shape, pack
from dempt_jax.training.step import loss_and_gradients
from tests.support import reference
from tests.support.tiny import SOURCES, TARGETS, adapted, examples_of

PAPER = {"prompt.init": "random"}
AUTHORS = PAPER | {"heads.mixture": "logits", "heads.activation": "tanh", "heads.bias": False}
NARROW = {"prompt.transfer_width": 7, "heads.width": 9, "context.policy": "shared"}
UNEVEN = {"heads.lambda_context": 0.7, "heads.lambda_source": 0.3}
CASES = pytest.mark.parametrize(
    ("family", "keys", "smoothing"),
    [
        pytest.param("llama", PAPER, 0.0, id="llama-paper"),
        pytest.param("bloom", PAPER, 0.1, id="bloom-paper"),
        pytest.param("llama", AUTHORS, 0.1, id="llama-authors"),
        pytest.param("llama", NARROW, 0.0, id="llama-text-shared"),
        pytest.param("bloom", NARROW | UNEVEN, 0.0, id="bloom-text-shared"),
        pytest.param("llama", PAPER | {"system": "mpt"}, 0.0, id="llama-mpt"),
        pytest.param("gemma2", PAPER, 0.1, id="gemma2-paper"),
        pytest.param("gemma3_text", NARROW, 0.0, id="gemma3-text-shared"),
    ],
)


@CASES
def test_token_logprobs_from_the_model_folder_alone(backbones, tmp_path, family, keys, smoothing):
    folder, hf = backbones[family]
    save_model(adapted(folder, keys)[0], tmp_path, {})
    scores = Translator.load(tmp_path, dtype="float32").score(SOURCES, TARGETS)

    tensors = safetensors.torch.load_file(tmp_path / "model.safetensors")
    options = json.loads((tmp_path / "model.json").read_text()).get("heads")
    prompts = reference.read_prompts(tensors)
    heads = options and {
        name: {w: tensors[f"heads.{name}.{w}"] for w in ("w1", "b1", "w2", "b2")}
        for name in ("context", "source")
    }
    assert len(tensors) == (14 if options else 6)
    assert len(scores) == 10 and sum(bool(s.context_ids) for s in scores) == 7
    for s in scores:
        ids = s.context_ids, s.source_ids, s.target_input_ids
        logprobs = reference.distribution(hf, prompts, heads, options, *ids)
        expected = logprobs[range(s.tokens), s.label_ids]
        np.testing.assert_allclose(s.token_logprobs, expected, 0, 1e-4)


@CASES
def test_loss_and_gradients_of_the_unfolded_parameters(backbones, family, keys, smoothing):
    folder, hf = backbones[family]
    model, variables = adapted(folder, keys)
    examples = examples_of(model)
    shape = Shape(48, 56, 71)  # 71 target slots make two chunks of the loss, and some padding.
    rows = pack(examples, shape)
    assert 1 < len(rows) < 6
    batches = jax.tree.map(lambda x: x.reshape(3, 2, -1), to_batch(rows, shape, 6))
    ours = jax.jit(functools.partial(loss_and_gradients, model.system, smoothing=smoothing))
    loss, gradients = ours(model.network, variables, batches)

    theirs = jax.tree.map(lambda x: torch.tensor(np.asarray(x), requires_grad=True), variables)
    params = theirs["params"]
    prompts = reference.make_prompts(params["prompts"], theirs["constants"].get("scale"))
    options = asdict(model.settings.heads)
    logprobs = [
        reference.distribution(
            hf, prompts, params.get("heads"), options, e.context, e.source, e.target_inputs
        )
        for e in examples
    ]
    labels = torch.tensor([label for e in examples for label in e.labels])
    expected = torch.nn.CrossEntropyLoss(label_smoothing=smoothing)(torch.cat(logprobs), labels)
    expected.backward()

    assert float(loss) == pytest.approx(expected.item(), abs=1e-4)
    for (path, gradient), param in zip(
        jax.tree.leaves_with_path(gradients), jax.tree.leaves(params), strict=True
    ):
        size = param.grad.abs().max().item()
        assert size > 0, path
        np.testing.assert_allclose(gradient, param.grad, 0, 1e-4 * size, err_msg=str(path))


@pytest.mark.parametrize("family", ["llama", "bloom"])
def test_an_untrained_text_prompt_is_the_prompted_backbone(backbones, family):
    folder, hf = backbones[family]
    model, _ = adapted(folder, noise=0)
    (s,) = Translator(model).score("Le chat dort.", "The cat sleeps.")
    text = torch.tensor([[*range(20, 25), *s.source_ids, *s.target_input_ids]])
    assert model.tokenizer.decode(text[0, 5:].tolist()) == (
        "French: Le chat dort.\nEnglish: The cat sleeps."
    )
    expected = hf(text).logits[0, -s.tokens :].log_softmax(-1)[range(s.tokens), s.label_ids]
    np.testing.assert_allclose(s.token_logprobs, expected, 0, 1e-4)
