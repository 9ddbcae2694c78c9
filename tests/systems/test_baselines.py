"""Checks the baseline systems against PEFT and against plain PyTorch."""

import copy
import json
import math

import jax
import numpy as np
import peft
import pytest
import safetensors.torch
import torch
import transformers

from dempt_jax import Translator
from dempt_jax.artifacts.folder import save_model
from dempt_jax.data.batch import to_batch
from dempt_jax.data.packing import Shape, pack
from dempt_jax.decoding.scoring import score_examples
from dempt_jax.models.kernels.native.packed import is_packed
from dempt_jax.models.llm.loading import abstract_backbone
from dempt_jax.models.llm.source import find_architecture
from dempt_jax.models.source import Start
from dempt_jax.systems import SYSTEMS
from dempt_jax.text.framing import Framing
from dempt_jax.training.config import load_config
from dempt_jax.training.step import loss_and_gradients
from tests.support import reference
from tests.support.tiny import SOURCES, TARGETS, adapted, examples_of

RANDOM = {"prompt.init": "random"}
MANY = {"system": "cmt_pt", "context.many_to_many": True, "context.tokens": 30}


def saved(folder, keys, path):
    model, _ = adapted(folder, keys)
    save_model(model, path, {})
    return model, Translator.load(path, dtype="float32").score(SOURCES, TARGETS)


def assert_scored(score, logits):
    """Checks a score against `logits`, whose last rows are those that predict the labels."""
    expected = logits[-score.tokens :].log_softmax(-1)[range(score.tokens), score.label_ids]
    np.testing.assert_allclose(score.token_logprobs, expected.detach(), 0, 1e-4)


@pytest.mark.parametrize(
    ("family", "keys"),
    [
        ("llama", {"system": "mt_lora", "lora.rank": 3, "lora.scale": 0.5}),
        ("bloom", {"system": "mt_lora", "lora.rank": 3} | RANDOM),
        ("llama", {"system": "mt_pt"} | RANDOM),
        ("bloom", {"system": "mt_pt"}),
        ("mistral", {"system": "cmt_pt", "context.policy": "shared"}),
        ("qwen3", {"system": "cmt_pt", "context.target": True, "context.tokens": 40}),
        ("bloom", {"system": "cmt_pt"} | RANDOM),
    ],
    ids=str,
)
def test_peft_loads_the_export_and_scores_alike(dempt, backbones, tmp_path, family, keys):
    model, scores = saved(backbones[family][0], keys, tmp_path)
    assert dempt("export", "--model", tmp_path, "--output", tmp_path / "peft")[:2] == (0, "")
    base = transformers.AutoModelForCausalLM.from_pretrained(backbones[family][0])
    theirs = peft.PeftModel.from_pretrained(base, tmp_path / "peft")
    assert sum(bool(s.context_ids) for s in scores) == (7 if keys["system"] == "cmt_pt" else 0)
    # As in training: LoRA's factors are not merged into the weights.
    unmerged = [*score_examples(model, examples_of(model))] if "lora.rank" in keys else []
    for s in [*scores, *unmerged]:
        ids = torch.tensor([[*s.context_ids, *s.source_ids, *s.target_input_ids]])
        assert_scored(s, theirs(input_ids=ids, attention_mask=torch.ones_like(ids)).logits[0])
    if "prompt.init" not in keys:
        (pair,) = json.loads((tmp_path / "peft/framing.json").read_text()).values()
        assert pair["template"] == "\n\nFrench: {source}\nEnglish:"


def test_lora_with_context_is_a_changed_backbone_after_the_frozen_instruction(backbones, tmp_path):
    folder, hf = backbones["llama"]
    _, scores = saved(folder, {"system": "cmt_lora", "lora.rank": 3, "lora.scale": 0.5}, tmp_path)
    tensors = safetensors.torch.load_file(tmp_path / "model.safetensors")
    changed = copy.deepcopy(hf)
    for name in (name.removesuffix(".a") for name in tensors if name.endswith(".a")):
        for layer, update in enumerate(tensors[f"{name}.a"] @ tensors[f"{name}.b"]):
            changed.model.layers[layer].get_submodule(name.removeprefix("lora.")).weight += update.T
    assert sum(bool(s.context_ids) for s in scores) == 7
    for s in scores:
        instruction = hf(torch.arange(20, 25)[None], use_cache=True).past_key_values
        ids = torch.tensor([[*s.context_ids, *s.source_ids, *s.target_input_ids]])
        assert_scored(s, changed(ids, past_key_values=instruction).logits[0])


def test_lora_leaves_the_keys_of_blooms_fused_matrix_alone(backbones, monkeypatch):
    monkeypatch.setenv("DEMPT_KERNELS", "xla")  # Packed matrices are not merged.
    model, _ = adapted(backbones["bloom"][0], {"system": "mt_lora"})
    before, after = (
        np.array(m.network.weights["h"]["self_attention"]["query_key_value"]["kernel"])
        for m in (model, model.merged())
    )
    changes = np.abs(after - before).reshape(2, 36, 6, 3, 6).max((0, 1, 2, 4))
    assert changes[0] > 0 == changes[1] < changes[2]


def test_what_peft_cannot_run_is_refused(dempt, model_folder, tmp_path):
    status, _, message = dempt("export", "--model", model_folder, "--output", tmp_path / "peft")
    assert status == 2 and "cannot run the dempt model" in message and not any(tmp_path.iterdir())


@pytest.mark.parametrize("family", ["llama", "bloom"])
@pytest.mark.parametrize(
    "keys", [{"system": "msp"}, {"system": "mpt", "context.merged": True}], ids=str
)
def test_msp_and_merged_phases(backbones, tmp_path, family, keys):
    folder, hf = backbones[family]
    _, scores = saved(folder, keys, tmp_path)
    prompts = reference.read_prompts(safetensors.torch.load_file(tmp_path / "model.safetensors"))
    for s in scores:
        if keys["system"] == "msp":
            assert s.context_ids == s.source_ids
            _, first = reference.phase(hf, s.source_ids, prompts["context"])
            _, kv = reference.phase(hf, s.source_ids, prompts["source"], first)
        else:
            assert len(prompts) == 2 and bool(s.context_ids) == bool(s.sentence)
            _, kv = reference.phase(hf, s.context_ids + s.source_ids, prompts["source"])
        assert_scored(
            s, hf.lm_head(reference.phase(hf, s.target_input_ids, prompts["target"], kv)[0])
        )


@pytest.mark.parametrize(
    ("family", "shift", "init"), [("llama", 10, "text"), ("bloom", "window", "random")]
)
def test_focused_concatenation(backbones, family, shift, init):
    folder, hf = backbones[family]
    keys = MANY | {"context.shift": shift, "prompt.init": init, "context.sentences": 2}
    model, variables = adapted(folder, keys)
    framing, examples = model.settings.text.framing, examples_of(model)
    prompt = model.adapter["prompts"]["sequence"]
    prompt = torch.tensor(np.stack([prompt["key"], prompt["value"]], 1)).flatten(3)

    loss = count = 0
    for e, score in zip(examples, Translator(model).score(SOURCES, TARGETS), strict=True):
        window = slice(max(e.sentence - 2, 0), e.sentence + 1)
        sources, targets = (
            model.tokenizer.encode_sentences(side[e.document][window])
            for side in (SOURCES, TARGETS)
        )
        size = math.ceil(len(e.source) / len(sources)) if shift == "window" else shift
        ids, gaps, closed = [*framing.source_before], [0] * len(framing.source_before), 0
        for side, after in (
            (sources, (*framing.source_after, framing.target_start)),
            (targets, ()),
        ):
            for n, sentence in enumerate(side, start=1):
                ids += [*sentence, *(after if n == len(side) else [framing.separator])]
                gaps += [closed * size] * (len(ids) - len(gaps))
                closed += n < len(side)
        assert tuple(ids) == score.source_ids + score.target_input_ids
        assert score.label_ids == (*targets[-1], model.tokenizer.eos)
        logits = hf.lm_head(reference.phase(hf, ids, prompt, gaps=torch.tensor(gaps))[0])
        assert_scored(score, logits)
        labels = len(score.target_input_ids)
        losses = -logits[-labels:].log_softmax(-1)[range(labels), e.labels]
        loss += 0.1 * losses[: -score.tokens].sum() + losses[-score.tokens :].sum()
        count += labels

    shape = Shape(16, 96, 96)
    rows = pack(examples, shape)
    batches = jax.tree.map(lambda x: x[None], to_batch(rows, shape, len(rows)))
    ours = jax.jit(lambda b: loss_and_gradients(model.system, b, variables, batches, discount=0.1))
    assert float(ours(model.network)[0]) == pytest.approx(loss.item() / count, abs=1e-4)


def mlp(p):
    return (np.tanh(p["embedding"] @ p["w1"] + p["b1"]) @ p["w2"] + p["b2"])[None]


def transferred(p):
    return np.tanh(p["prompts"] @ p["w1"]) @ p["w2"]


@pytest.mark.parametrize(
    ("keys", "formula"),
    [
        ({"system": "mt_pt"}, mlp),
        (
            {"system": "msp"},
            lambda p: np.maximum(p["alpha"], 1).reshape(3, 1, 1, 1, 1) * p["prompts"],
        ),
        ({"prompt.transfer": False}, lambda p: p["prompts"] + p["types"][:, None, None, None]),
        ({"prompt.type_embedding": False}, transferred),
    ],
    ids=["mt_pt", "msp", "no transfer", "no type embedding"],
)
def test_the_formulas_of_the_prompts(llama, keys, formula):
    model, variables = adapted(llama, keys | RANDOM, noise=0.5)
    prompts = model.adapter["prompts"]
    found = [np.stack([prompts[r]["key"], prompts[r]["value"]], 1) for r in sorted(prompts)]
    expected = formula(variables["params"]["prompts"])
    np.testing.assert_allclose(np.reshape(found, expected.shape), expected, 0, 1e-4)


@pytest.mark.parametrize(
    ("system", "share"),
    [("mt_lora", 0.12), ("cmt_lora", 0.53), ("mt_pt", 13.94), ("mpt", 1.23), ("dempt", 2.90)],
)
def test_the_trainable_share_of_llama_2_7b(system, share):
    backbone = abstract_backbone(find_architecture("meta-llama/Llama-2-7b-hf"), "bfloat16")
    init = SYSTEMS[system].build(load_config("paper", {"system": system}), Framing(0, 1)).init
    params = jax.eval_shape(init, backbone, jax.random.key(0), Start())["params"]
    trainable, frozen = (
        sum(x.size for x in jax.tree.leaves(t, is_packed)) for t in (params, backbone.weights)
    )
    assert 100 * trainable / (trainable + frozen) == pytest.approx(share, abs=0.005)
