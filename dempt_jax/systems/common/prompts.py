"""Deep prompts: keys and values for every layer, and the three ways to parametrise them."""

from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from dempt_jax.config.schema import PromptConfig
from dempt_jax.models.attention import KV, Segment, View
from dempt_jax.models.llm.architecture import Architecture
from dempt_jax.models.llm.backbone import Backbone
from dempt_jax.models.source import Start, Tree

Prompt = dict[str, Float[Array, "layers q kv_heads head_dim"]]
#: All prompts in one array. The axis of size 2 holds the keys, then the values.
Stacked = Float[Array, "prompts layers 2 q w"]

_dense, _zeros = nn.initializers.lecun_normal(), nn.initializers.zeros


class Prompts(nn.Module):
    """Computes a prompt for each of the `names`. A subclass says how, from which parameters.

    Prompts that start from a text or an earlier model are learned relative to a constant scale: the
    root mean square of each layer's keys and of its values. These differ a hundredfold in a real
    backbone, so without the scale no one learning rate, and no shared layer, suits them all.
    """

    architecture: Architecture
    config: PromptConfig
    names: tuple[str, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        a = self.architecture
        return len(self.names), a.layers, 2, self.config.length, a.kv_heads * a.head_dim

    def make(self, start: Stacked | None) -> Stacked:
        """Computes all the prompts from the parameters.

        Given a `start`, the result at initialisation must equal it. Only initialisers may read it.
        """
        raise NotImplementedError

    @nn.compact
    def __call__(self, start: Stacked | None = None) -> dict[str, Prompt]:
        if start is None and not self.has_variable("constants", "scale"):
            prompts = self.make(None)
        else:
            given = jnp.zeros(self.shape) if start is None else start
            rms = jnp.sqrt(jnp.mean(given**2, axis=(0, 3, 4)))[..., None, None] + 1e-6
            scale = self.variable("constants", "scale", lambda: rms).value
            prompts = scale * self.make(given / scale)
        prompts = prompts.reshape(*self.shape[:-1], self.architecture.kv_heads, -1)
        return {
            name: {"key": prompts[r, :, 0], "value": prompts[r, :, 1]}
            for r, name in enumerate(self.names)
        }

    @nn.nowrap
    def variables_from(self, backbone: Backbone, key: PRNGKeyArray, start: Start) -> Tree:
        """Initialises the variables from an earlier adapter, from a text, or at random."""
        given, stacked = [], None
        if start.adapter:
            given = [start.adapter["prompts"][name] for name in self.names]
        elif start.instruction is not None:
            given = [text_prompt(backbone, start.instruction)] * len(self.names)
        if given:
            pairs = [jnp.stack([prompt["key"], prompt["value"]], 1) for prompt in given]
            stacked = jnp.stack(pairs).reshape(self.shape)
        made = self.init(key, stacked)
        return {"params": {"prompts": made["params"]}, "constants": made.get("constants", {})}

    @nn.nowrap
    def fold(self, variables: Tree) -> Tree:
        """Computes the prompts, as the adapter holds them."""
        inner = {"params": variables["params"]["prompts"], "constants": variables["constants"]}
        return {"prompts": self.apply(inner)}

    def raw(self, start: Stacked | None, std: float) -> Stacked:
        """Declares the raw prompts, which begin as `start` or else as normal noise."""
        if start is None:
            return self.param("prompts", nn.initializers.normal(std), self.shape)
        return self.param("prompts", lambda _: start)


class PhasePrompts(Prompts):
    """Section 2.3 of the paper: `P_r = tanh(O_r W1) W2 + TypeEmb(r)` for each phase r.

    Given a start, this is added to `O_r`, and W2 and TypeEmb begin at zero.
    """

    def make(self, start: Stacked | None) -> Stacked:
        fresh, w = start is None, self.shape[-1]
        prompts = raw = self.raw(start, 1.0)
        if self.config.transfer:
            inner = self.config.transfer_width or w
            w1 = self.param("w1", _dense, (w, inner))
            w2 = self.param("w2", _dense if fresh else _zeros, (inner, w))
            prompts = jnp.tanh(raw @ w1) @ w2 + (0 if fresh else raw)
        if self.config.type_embedding:
            small = nn.initializers.normal(0.02) if fresh else _zeros
            prompts += self.param("types", small, (len(self.names), w))[:, None, None, None]
        return prompts


class MlpPrompt(Prompts):
    """Prefix tuning's prompt: an embedding, a tanh layer, and a map to all keys and values.

    A start is kept as a constant. The map then begins at zero, and is added to it.
    """

    def make(self, start: Stacked | None) -> Stacked:
        _, layers, _, q, w = self.shape
        width = self.architecture.width
        inner = self.config.transfer_width or width
        embedding = self.param("embedding", nn.initializers.normal(1.0), (q, width))
        w1, b1 = self.param("w1", _dense, (width, inner)), self.param("b1", _zeros, (inner,))
        last = nn.initializers.lecun_normal(batch_axis=(0, 1)) if start is None else _zeros
        w2 = self.param("w2", last, (layers, 2, inner, w))
        b2 = self.param("b2", _zeros, (layers, 2, 1, w))
        prompt = (jnp.tanh(embedding @ w1 + b1) @ w2 + b2)[None]
        if start is None:
            return prompt
        return prompt + self.variable("constants", "start", lambda: start).value


class ScaledPrompts(Prompts):
    """MSP's prompts: `max(alpha, 1) * phi`, with an alpha for each prompt."""

    def make(self, start: Stacked | None) -> Stacked:
        alpha = self.param("alpha", nn.initializers.ones, (len(self.names),))
        return jnp.maximum(alpha, 1)[:, None, None, None, None] * self.raw(start, 0.02)


def text_prompt(backbone: Backbone, tokens: Int[Any, " q"]) -> Prompt:
    """Computes the backbone's own keys and values for a text."""
    kv = backbone.run_text(tokens[None])[1]
    return {n: getattr(kv, n)[:, 0].swapaxes(1, 2).astype(jnp.float32) for n in ("key", "value")}


def prompt_segment(backbone: Backbone, adapter: Tree, name: str) -> Segment:
    """Returns a prompt as a segment at positions 0 to q - 1, which all rows share and see."""
    prompt, dtype = adapter["prompts"][name], backbone.dtype
    key, value = (prompt[n].swapaxes(1, 2)[:, None].astype(dtype) for n in ("key", "value"))
    return Segment(KV(key, value), View(jnp.arange(key.shape[3])[None]))
