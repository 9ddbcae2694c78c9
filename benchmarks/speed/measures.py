"""The measures, and the contestants in each."""

from typing import Any, NamedTuple


class Measure(NamedTuple):
    """One task that is timed, and the programs that compete at it."""

    title: str
    #: Each contestant's entry and its options. The report gives ratios to the first contestant.
    contestants: dict[str, tuple[str, dict[str, Any]]]
    #: The `module.function` that makes the contestants' workload.
    preparation: str = "preparation.prepare"
    #: Whether the first contestant is PyTorch, so that ratios are corrected for the matrix rates.
    against_pytorch: bool = False
    #: Whether the values are times, so that less is better.
    in_seconds: bool = False


def _eight_bit(sequences: int | None) -> dict[str, tuple[str, dict[str, Any]]]:
    ours = {"system": "mpt", "dtype": "int8", "sequences": sequences}
    return {
        "llama.cpp, Q8_0": ("llama_cpp.greedy", {"quantized": True, "sequences": sequences}),
        "MPT, int8 weights": ("ours.greedy", ours),
        "MPT, int8 inputs too": ("ours.greedy", ours | {"int8_inputs": True}),
    }


MEASURES = {
    "limits": Measure(
        "Matrix product, GFLOP/s",
        {"PyTorch": ("torch_peer.limits", {}), "JAX": ("ours.limits", {})},
    ),
    "train": Measure(
        "Training, sentences/s",
        {
            "PyTorch": ("torch_peer.train", {}),
            "sliding": ("ours.train", {"policy": "sliding"}),
            "shared": ("ours.train", {"policy": "shared"}),
            "fast": ("ours.train", {"policy": "disjoint", "fast": True}),
        },
        against_pytorch=True,
    ),
    "decode": Measure(
        "Beam 4, sentences/s",
        {
            "PyTorch": ("torch_peer.decode", {}),
            "sliding": ("ours.decode", {"policy": "sliding"}),
            "shared": ("ours.decode", {"policy": "shared"}),
            "int8": ("ours.decode", {"policy": "sliding", "dtype": "int8"}),
            "fast": ("ours.decode", {"policy": "disjoint", "fast": True}),
        },
        against_pytorch=True,
    ),
    "latency": Measure(
        "One sentence, greedy, s",
        {
            "PyTorch": ("torch_peer.latency", {}),
            "float32": ("ours.latency", {}),
            "int8": ("ours.latency", {"dtype": "int8"}),
        },
        against_pytorch=True,
        in_seconds=True,
    ),
    "greedy": Measure(
        "Greedy, many sequences, tokens/s",
        {
            "llama.cpp": ("llama_cpp.greedy", {}),
            "MPT": ("ours.greedy", {"system": "mpt"}),
            "DeMPT": ("ours.greedy", {"system": "dempt"}),
        },
    ),
    "int8": Measure("Greedy, 8-bit, many sequences, tokens/s", _eight_bit(None)),
    "int8-one": Measure("Greedy, 8-bit, one sequence, tokens/s", _eight_bit(1)),
    "transformer-train": Measure(
        "Transformer-base training, sentences/s",
        {"PyTorch": ("transformer_peers.train", {}), "exact": ("ours.train_transformer", {})},
        "preparation.prepare_transformer",
        against_pytorch=True,
    ),
    "transformer-decode": Measure(
        "Transformer-base, beam 4, sentences/s",
        {
            "PyTorch": ("transformer_peers.decode", {}),
            "CTranslate2": ("transformer_peers.ctranslate", {}),
            "exact": ("ours.decode_transformer", {}),
            "fast": ("ours.decode_transformer", {"fast": True}),
        },
        "preparation.prepare_transformer",
        against_pytorch=True,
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
