"""DeMPT in PyTorch on a `transformers` Llama: SDPA, padded batches, and its KV cache."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import safetensors.torch
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor, nn
from transformers import AutoConfig, AutoModelForCausalLM, DynamicCache
from transformers.models.llama.modeling_llama import rotate_half

from dempt_jax.data.examples import Example

PHASES = ("context", "source", "target")
Mask = Bool[Tensor, "batch tokens"]
LayerKV = tuple[Float[Tensor, "batch kv_heads tokens head_dim"], ...]
Prompts = Float[Tensor, "3 layers 2 q w"]


@dataclass
class Encoded:
    """What the target phase needs: the source's keys, values and mask, and two mean states.

    `means` joins the context's mean state and the source's.
    """

    kv: list[LayerKV]
    mask: Mask
    means: Float[Tensor, "batch 2*width"]


def _load_llm(backbone: Path, dtype: torch.dtype, device: str) -> nn.Module:
    """Reads a backbone. One from `write_weightless_backbone` gets random weights on the device."""
    config, options = AutoConfig.from_pretrained(backbone), {"attn_implementation": "sdpa"}
    if not getattr(config, "weightless", False):
        return AutoModelForCausalLM.from_pretrained(backbone, dtype=dtype, **options)
    with torch.device(device):
        return AutoModelForCausalLM.from_config(config, dtype=dtype, **options).eval()


class TorchDempt(nn.Module):
    """DeMPT with a model folder's weights. The transfer layer and type embeddings start at 0."""

    def __init__(self, backbone: Path, folder: Path, device: str, dtype: str) -> None:
        super().__init__()
        self.device, self.dtype = device, getattr(torch, dtype)
        self.llm = _load_llm(backbone, self.dtype, device).requires_grad_(False)
        tensors = safetensors.torch.load_file(folder / "model.safetensors")
        self.options = json.loads((folder / "model.json").read_text())["heads"]
        prompts = [[tensors[f"prompts.{r}.{n}"] for n in ("key", "value")] for r in PHASES]
        self.raw = nn.Parameter(torch.stack([torch.stack(p, 1).flatten(3) for p in prompts]))
        *_, self.q, w = self.raw.shape
        self.w1 = nn.Parameter(torch.randn(w, w) * w**-0.5)
        self.w2 = nn.Parameter(torch.zeros(w, w))
        self.types = nn.Parameter(torch.zeros(3, 1, 1, 1, w))
        self.heads = nn.ParameterDict(
            {k[6:].replace(".", "_"): v for k, v in tensors.items() if k.startswith("heads.")}
        )
        self.to(device)

    def prompts(self) -> Prompts:
        return (self.raw + torch.tanh(self.raw @ self.w1) @ self.w2 + self.types).to(self.dtype)

    def pad(self, sequences: Sequence[Sequence[int]]) -> tuple[Int[Tensor, "batch tokens"], Mask]:
        width = max(1, *map(len, sequences))
        ids = torch.tensor([[*s, *[-1] * (width - len(s))] for s in sequences], device=self.device)
        return ids.clamp(min=0), ids >= 0

    def open_cache(self, prompt: Tensor, earlier: Sequence[LayerKV], batch: int) -> DynamicCache:
        """Starts a KV cache with a phase's prompt, followed by the `earlier` phase's entries."""
        cache, size = DynamicCache(), self.llm.model.layers[0].self_attn.head_dim
        for i, layer in enumerate(prompt.unflatten(-1, (-1, size)).transpose(2, 3).unbind()):
            kv = [x.expand(batch, -1, -1, -1) for x in layer.unbind()]
            if earlier:
                kv = [torch.cat(both, 2) for both in zip(kv, earlier[i], strict=True)]
            cache.update(*kv, i)
        return cache

    def run(self, ids: Tensor, mask: Mask, cache: DynamicCache) -> Float[Tensor, "batch n width"]:
        """Runs the backbone on `ids`. `mask` covers all that follows the prompt, `ids` included."""
        mask = nn.functional.pad(mask, (self.q, 0), value=True)
        positions = mask.cumsum(1)[:, -ids.shape[1] :] - 1
        output = self.llm.model(ids, mask, positions, cache, use_cache=True)
        return output.last_hidden_state.float()

    def encode(self, prompts: Prompts, examples: Sequence[Example]) -> Encoded:
        """Runs the context and source phases."""

        def last(cache: DynamicCache, n: int) -> list[LayerKV]:
            return [(x.keys[:, :, -n:], x.values[:, :, -n:]) for x in cache.layers]

        def mean(states: Tensor, mask: Mask) -> Tensor:
            return (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True).clamp(min=1)

        c, c_mask = self.pad([e.context for e in examples])
        s, s_mask = self.pad([e.source for e in examples])
        cache = self.open_cache(prompts[0], [], len(c))
        context = mean(self.run(c, c_mask, cache), c_mask)
        cache = self.open_cache(prompts[1], last(cache, c.shape[1]), len(c))
        source = mean(self.run(s, torch.cat([c_mask, s_mask], 1), cache), s_mask)
        back = self.llm.model.rotary_emb(source, -c_mask.sum(1, keepdim=True))
        cos, sin = (x[:, None].to(self.dtype) for x in back)
        kv = [
            (k * cos + rotate_half(k) * sin if getattr(layer.self_attn, "use_rope", True) else k, v)
            for layer, (k, v) in zip(self.llm.model.layers, last(cache, s.shape[1]), strict=True)
        ]
        return Encoded(kv, s_mask, torch.cat([context, source], 1))

    def logits(self, means: Tensor, h: Float[Tensor, "n width"]) -> Float[Tensor, "3 n vocab"]:
        """Returns the logits of the context head, the source head and the backbone itself."""

        def ffn(name: str, *inputs: Tensor) -> Tensor:
            w1, b1, w2, b2 = (self.heads[f"{name}_{k}"] for k in ("w1", "b1", "w2", "b2"))
            inner = getattr(torch, self.options["activation"])(torch.cat(inputs, 1) @ w1 + b1)
            return inner @ w2 + b2 + (h if self.options["residual"] else 0)

        states = [ffn("context", means, h), ffn("source", means.chunk(2, 1)[1], h), h]
        return self.llm.lm_head(torch.stack(states).to(self.dtype)).float()

    def weights(self) -> Float[Tensor, " 3"]:
        """Returns the mixture's weights, in the order of `logits`."""
        first, second = self.options["lambda_context"], self.options["lambda_source"]
        return torch.tensor([first, second, 1 - first - second], device=self.device)

    def loss(self, prompts: Prompts, examples: Sequence[Example]) -> Float[Tensor, ""]:
        """Sums the loss over all target tokens. It computes no logits for padding."""
        encoded = self.encode(prompts, examples)
        t, mask = self.pad([e.target_inputs for e in examples])
        cache = self.open_cache(prompts[2], encoded.kv, len(t))
        states = self.run(t, torch.cat([encoded.mask, mask], 1), cache)
        logits = self.logits(encoded.means[mask.nonzero()[:, 0]], states[mask])
        labels = self.pad([e.labels for e in examples])[0][mask]
        losses = nn.functional.cross_entropy(
            logits.flatten(0, 1), labels.repeat(3), reduction="none"
        )
        return -(self.weights().log()[:, None] - losses.view(3, -1)).logsumexp(0).sum()


def limit_of(example: Example, ratio: float, margin: int) -> int:
    """Returns the most tokens that the example's translation may have."""
    return math.ceil(ratio * len(example.source)) + margin
