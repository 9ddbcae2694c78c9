"""MT-LoRA: low-rank updates of the query and value projections, on S and T."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
from flax.traverse_util import flatten_dict, unflatten_dict
from jaxtyping import Array, PRNGKeyArray

from dempt_jax.config.schema import LoraConfig, SystemConfig
from dempt_jax.models.llm.architecture import TEXT_MODEL, Architecture
from dempt_jax.models.llm.backbone import Backbone
from dempt_jax.models.llm.linear import KERNEL, UPDATE, Update
from dempt_jax.models.llm.loading import FAMILIES
from dempt_jax.models.llm.source import FrozenLlm
from dempt_jax.models.source import Start, Tree
from dempt_jax.systems.common.sequence import OneSequence
from dempt_jax.systems.interface import Definition, Peft
from dempt_jax.text.framing import Framing
from dempt_jax.text.tokenizer import HubTokenizer


@dataclass(frozen=True)
class MtLora(OneSequence):
    """Translates single sentences without a prompt, through a backbone with LoRA updates."""

    lora: LoraConfig

    def init(self, backbone: Backbone, key: PRNGKeyArray, start: Start) -> Tree:
        a, rank = backbone.architecture, self.lora.rank

        def fresh(heads: int, key: PRNGKeyArray) -> Update:
            first = jax.random.uniform(key, (a.layers, a.width, rank), minval=-1) * a.width**-0.5
            return {"a": first, "b": jnp.zeros((a.layers, rank, heads * a.head_dim))}

        if start.adapter:
            lora = _scaled(start.adapter["lora"], 1 / self.lora.scale)
        else:
            query_key, value_key = jax.random.split(key)
            lora = {"query": fresh(a.heads, query_key), "value": fresh(a.kv_heads, value_key)}
        return {"params": {"lora": lora}, "constants": {}}

    def fold(self, backbone: Backbone, variables: Tree) -> Tree:
        return {"lora": _scaled(variables["params"]["lora"], self.lora.scale)}

    def adapt(self, backbone: Backbone, adapter: Tree) -> Backbone:
        """Attaches the factors unmerged, so that no gradient of a whole matrix is formed."""
        if not adapter:  # `merge` has put the updates into the weights.
            return backbone
        return _edited(backbone, adapter, lambda kernel, update: {UPDATE: update})

    def merge(self, backbone: Backbone, adapter: Tree) -> tuple[Backbone, Tree]:
        def add(kernel: Tree, update: Update) -> Tree:
            shardings = jax.tree.map(lambda x: x.sharding, kernel)
            return {KERNEL: jax.jit(_sum, out_shardings=shardings)(kernel, update)}

        if not adapter or not backbone.quantizable:  # int8 would round the update away.
            return backbone, adapter
        return _edited(backbone, adapter, add), {}

    def peft(self, architecture: Architecture, adapter: Tree) -> Peft | None:
        decoder = FAMILIES[architecture.family](architecture)
        updates, tensors = decoder.place_updates(**adapter["lora"]), {}
        prefix = decoder.checkpoint_prefix + TEXT_MODEL * architecture.multimodal
        stack = f"base_model.model.{prefix}{decoder.stack_name}"
        for path, update in updates.items():
            for layer in range(architecture.layers):
                for ours, theirs in (("a", "lora_A"), ("b", "lora_B")):
                    name = ".".join([stack, str(layer), *path, theirs, "weight"])
                    tensors[name] = update[ours][layer].T
        rank, modules = update["a"].shape[-1], [path[-1] for path in updates]
        config = {"peft_type": "LORA", "r": rank, "lora_alpha": rank, "target_modules": modules}
        return Peft(config, tensors)


def _scaled(lora: dict[str, Update], factor: float) -> dict[str, Update]:
    return {name: {"a": update["a"], "b": update["b"] * factor} for name, update in lora.items()}


def _sum(kernel: Array | tuple[Array, ...], update: Update) -> Tree:
    """Adds the update to the layers' matrices, which are a stack or a tuple."""
    change = jnp.matmul(update["a"], update["b"], precision="highest")
    changes = tuple(change) if isinstance(kernel, tuple) else change
    return jax.tree.map(lambda x, y: (x + y).astype(x.dtype), kernel, changes)


def _edited(backbone: Backbone, adapter: Tree, edit: Callable[[Tree, Update], Tree]) -> Backbone:
    """Returns the backbone with the entries from `edit` set in each updated matrix's module."""
    decoder, weights = backbone.decoder, flatten_dict(backbone.weights)
    for path, update in decoder.place_updates(**adapter["lora"]).items():
        module = decoder.stack_name, *path
        for name, value in edit(weights[*module, KERNEL], update).items():
            weights[*module, name] = value
    return Backbone(decoder, unflatten_dict(weights))


def _frame(framing: Framing, config: SystemConfig, tokenizer: HubTokenizer) -> Framing:
    """Opens S with the backbone's start token or its conversation, as no prompt comes before."""
    opening = framing.opening or tokenizer.opening
    return replace(framing, source_before=opening + framing.source_before, opening=())


DEFINITION = Definition(
    source=FrozenLlm,
    build=lambda config, _: MtLora(config.lora),
    fixed_context={"tokens": 0},
    sections=("lora",),
    frame=_frame,
)
