"""DeMPT in plain PyTorch, from the method's equations: one example at a time, nothing packed.

It uses the weights, norms and position functions of a Hugging Face model, and no package code.
Keys are kept unrotated and placed afresh in each phase, where the package rotates them back.
"""

import torch
from transformers.models.bloom.modeling_bloom import build_alibi_tensor
from transformers.models.llama.modeling_llama import rotate_half

PHASES = ("context", "source", "target")


def make_prompts(params, scale=None):
    """Computes {phase: [layers, 2, q, w]}. `scale` is given for prompts that started from text."""
    prompts = {}
    for r, phase in enumerate(PHASES):
        raw = params["prompts"][r]
        prompt = torch.tanh(raw @ params["w1"]) @ params["w2"] + params["types"][r]
        prompts[phase] = prompt if scale is None else scale * (raw + prompt)
    return prompts


def attention(model, layer, query, key, value, prompt, gaps):
    """Queries are the last of the keys. The prompt comes first, and is never rotated."""
    q, (length, kv_heads, size), (queries, heads, _) = prompt.shape[1], key.shape, query.shape
    family, positions = model.config.model_type, torch.arange(q + length)
    positions[q:] += gaps
    if family != "bloom":
        kind = [layer.layer_type] if family == "gemma3_text" else []
        cos, sin = (x[0, :, None] for x in model.model.rotary_emb(key, positions[None, q:], *kind))
        key = key * cos + rotate_half(key) * sin
        query = query * cos[-queries:] + rotate_half(query) * sin[-queries:]
        bias = 0
    else:
        bias = build_alibi_tensor(torch.ones(1, 2), heads, torch.float32)[..., 1:] * positions
    key, value = (
        torch.cat([p.reshape(q, kv_heads, size), x]).repeat_interleave(heads // kv_heads, 1)
        for p, x in zip(prompt, (key, value), strict=True)
    )
    scores = torch.einsum("qhd,khd->hqk", query, key) * getattr(layer, "scaling", size**-0.5) + bias
    scores = capped(scores, getattr(layer, "attn_logit_softcapping", None))
    distances = positions[-queries:, None] - positions
    window = getattr(layer, "sliding_window", None) or torch.inf
    scores = scores.masked_fill((distances < 0) | (distances >= window), -torch.inf)
    return torch.einsum("hqk,khd->qhd", scores.softmax(-1), value).flatten(1)


def capped(scores, cap):
    return cap * torch.tanh(scores / cap) if cap else scores


def phase(model, ids, prompt, earlier=None, gaps=0):
    """The final states, and each layer's unrotated keys and values. `gaps` add to positions."""
    family, body = model.config.model_type, model.base_model
    bloom = family == "bloom"
    x = model.get_input_embeddings()(torch.tensor(ids))
    x = body.word_embeddings_layernorm(x) if bloom else x
    kvs = []
    for i, layer in enumerate(body.h if bloom else body.layers):
        normed = layer.input_layernorm(x)
        if bloom:
            a = layer.self_attention
            query, key, value = (
                a.query_key_value(normed).view(len(ids), a.num_heads, 3, -1).unbind(2)
            )
        else:
            a = layer.self_attn
            query, key, value = (
                p(normed).view(len(ids), -1, a.head_dim) for p in (a.q_proj, a.k_proj, a.v_proj)
            )
        if hasattr(a, "q_norm"):
            query, key = a.q_norm(query), a.k_norm(key)
        kvs.append((key, value))
        if earlier:
            key, value = torch.cat([earlier[i][0], key]), torch.cat([earlier[i][1], value])
        mixed = attention(model, a, query, key, value, prompt[i], gaps)
        if family.startswith("gemma"):
            x = x + layer.post_attention_layernorm(a.o_proj(mixed))
            x = x + layer.post_feedforward_layernorm(layer.mlp(layer.pre_feedforward_layernorm(x)))
        else:
            x = x + (a.dense if bloom else a.o_proj)(mixed)
            normed = layer.post_attention_layernorm(x)
            x = layer.mlp(normed, x) if bloom else x + layer.mlp(normed)
    return (body.ln_f if bloom else body.norm)(x), kvs


def read_prompts(tensors):
    """{name: [layers, 2, q, w]}, from the tensors of a model folder."""
    names = {name.split(".")[1] for name in tensors if name.startswith("prompts.")}
    return {
        r: torch.stack([tensors[f"prompts.{r}.key"], tensors[f"prompts.{r}.value"]], 1).flatten(3)
        for r in names
    }


def distribution(model, prompts, heads, options, context, source, target_inputs):
    """log p, [len(target_inputs), vocab]. `options` is the `heads` entry of model.json."""
    mean_context, context_kv = torch.zeros(model.config.hidden_size), None
    if context:
        states, context_kv = phase(model, context, prompts["context"])
        mean_context = states.mean(0)
    states, source_kv = phase(model, source, prompts["source"], context_kv)
    mean_source = states.mean(0)
    h, _ = phase(model, target_inputs, prompts["target"], source_kv)
    cap = getattr(model.config, "final_logit_softcapping", None)
    if not heads:
        return capped(model.lm_head(h), cap).log_softmax(-1)

    def ffn(head, *means):
        x = torch.cat([*(mean.expand_as(h) for mean in means), h], -1)
        inner = getattr(torch, options["activation"])(x @ head["w1"] + head.get("b1", 0))
        return inner @ head["w2"] + head.get("b2", 0) + (h if options["residual"] else 0)

    states = ffn(heads["context"], mean_context, mean_source), ffn(heads["source"], mean_source), h
    l1, l2 = options["lambda_context"], options["lambda_source"]
    parts = list(zip((l1, l2, 1 - l1 - l2), map(model.lm_head, states), strict=True))
    if options["mixture"] == "logits":
        return capped(sum(weight * logits for weight, logits in parts), cap).log_softmax(-1)
    return sum(weight * capped(logits, cap).softmax(-1) for weight, logits in parts).log()
