"""The measures, and the contestants in each."""

from typing import Any, NamedTuple


class Measure(NamedTuple):
    """One task that is timed, and the programs that compete at it."""

    title: str
    #: Each contestant's entry and its options. The report gives ratios to the first contestant.
    contestants: dict[str, tuple[str, dict[str, Any]]]
    #: The `module.function` that makes the contestants' workload.
    preparation: str = "preparation.prepare"


MEASURES = {
    "limits": Measure(
        "Matrix product, GFLOP/s",
        {"PyTorch": ("torch_peer.limits", {}), "JAX": ("ours.limits", {})},
    ),
    "train": Measure(
        "Training, sentences/s",
        {
            "PyTorch, sliding": ("torch_peer.train", {}),
            "dempt_jax, sliding": ("ours.train", {"policy": "sliding"}),
            "dempt_jax, shared": ("ours.train", {"policy": "shared"}),
        },
    ),
    "decode": Measure(
        "Beam search, sentences/s",
        {
            "PyTorch, sliding": ("torch_peer.decode", {}),
            "dempt_jax, sliding": ("ours.decode", {"policy": "sliding"}),
            "dempt_jax, shared": ("ours.decode", {"policy": "shared"}),
        },
    ),
    "greedy": Measure(
        "Greedy generation, tokens/s",
        {
            "llama.cpp": ("llama_cpp.greedy", {}),
            "llama.cpp, other build": ("llama_cpp.greedy", {"other_build": True}),
            "dempt_jax, MPT": ("ours.greedy", {"system": "mpt"}),
            "dempt_jax, DeMPT": ("ours.greedy", {"system": "dempt"}),
        },
    ),
    "int8": Measure(
        "The same with 8-bit weights",
        {
            "llama.cpp, Q8_0": ("llama_cpp.greedy", {"quantized": True}),
            "llama.cpp, Q8_0, other build": (
                "llama_cpp.greedy",
                {"quantized": True, "other_build": True},
            ),
            "dempt_jax, MPT": ("ours.greedy", {"system": "mpt", "dtype": "int8"}),
        },
    ),
    "transformer-train": Measure(
        "Transformer-base training, sentences/s",
        {"PyTorch": ("transformer_peers.train", {}), "dempt_jax": ("ours.train_transformer", {})},
        "preparation.prepare_transformer",
    ),
    "transformer-decode": Measure(
        "Transformer-base, beam 4, sentences/s",
        {
            "PyTorch": ("transformer_peers.decode", {}),
            "CTranslate2": ("transformer_peers.ctranslate", {}),
            "dempt_jax": ("ours.decode_transformer", {}),
        },
        "preparation.prepare_transformer",
    ),
    "start": Measure(
        "Ten sentences, start to exit, s",
        {
            "the same file again": ("commands.second_decode", {"stride": 0}),
            "a new file": ("commands.second_decode", {"stride": 10}),
        },
    ),
    "scaling": Measure(
        "A longer input, start to exit, s",
        {
            "once": ("commands.scaling", {"times": 1}),
            "ten times": ("commands.scaling", {"times": 10}),
        },
    ),
}
