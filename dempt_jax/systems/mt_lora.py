"""MT-LoRA: low-rank updates of the query and value projections, on S and T."""

from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
from flax.traverse_util import flatten_dict, unflatten_dict
from jaxtyping import Array, PRNGKeyArray

from dempt_jax.config.schema import LoraConfig, SystemConfig
from dempt_jax.models.kernels.native.packed import is_packed
from dempt_jax.models.llm.architecture import TEXT_MODEL, Architecture
from dempt_jax.models.llm.backbone import Backbone
from dempt_jax.models.llm.linear import KERNEL, Update
from dempt_jax.models.llm.loading import FAMILIES
from dempt_jax.models.llm.source import FrozenLlm
from dempt_jax.models.source import Start, Tree
from dempt_jax.systems.common.lora import new_update, scaled, with_updates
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
            return new_update(key, a.layers, (a.width, heads * a.head_dim), rank)

        if start.adapter:
            lora = scaled(start.adapter["lora"], 1 / self.lora.scale)
        else:
            query_key, value_key = jax.random.split(key)
            lora = {"query": fresh(a.heads, query_key), "value": fresh(a.kv_heads, value_key)}
        return {"params": {"lora": lora}, "constants": {}}

    def fold(self, backbone: Backbone, variables: Tree) -> Tree:
        return {"lora": scaled(variables["params"]["lora"], self.lora.scale)}

    def adapt(self, backbone: Backbone, adapter: Tree) -> Backbone:
        if not adapter:  # `merge` has put the updates into the weights.
            return backbone
        return with_updates(backbone, backbone.decoder.place_updates(**adapter["lora"]))

    def merge(self, backbone: Backbone, adapter: Tree) -> tuple[Backbone, Tree]:
        # int8 would round the update away, and so would a packed matrix in bfloat16.
        if not adapter or not backbone.quantizable or is_packed(backbone.head.weight):
            return backbone, adapter
        decoder, weights = backbone.decoder, flatten_dict(backbone.weights)
        for module, update in decoder.place_updates(**adapter["lora"]).items():
            path = decoder.stack_name, *module, KERNEL
            add = jax.jit(_sum, out_shardings=weights[path].sharding)
            weights[path] = add(weights[path], update)
        return Backbone(decoder, unflatten_dict(weights)), {}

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


def _sum(kernel: Array, update: Update) -> Array:
    """Adds the update to the layers' matrices."""
    change = jnp.matmul(update["a"], update["b"], precision="highest")
    return (kernel + change).astype(kernel.dtype)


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
