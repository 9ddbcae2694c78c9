"""The measures, and the contestants in each."""

from typing import Any, NamedTuple


class Measure(NamedTuple):
    """One task that is timed, and the programs that compete at it."""

    title: str
    #: Each contestant's entry and its options. The report gives ratios to the first contestant.
    contestants: dict[str, tuple[str, dict[str, Any]]]
    #: The `module.function` that makes the contestants' workload.
    preparation: str = "preparation.prepare"
    #: Whether the values are times, so that less is better.
    in_seconds: bool = False


def _beside_llama_cpp(
    task: str, dtype: str, **options: Any
) -> dict[str, tuple[str, dict[str, Any]]]:
    kind = {"int8": "Q8_0", "int4": "Q4_0"}[dtype]
    return {
        f"llama.cpp, {kind}": (f"llama_cpp.{task}", {"kind": kind, **options}),
        dtype: (f"ours.{task}", {"dtype": dtype, **options}),
    }


MEASURES = {
    "limits": Measure(
        "Matrix product, GFLOP/s",
        {
            "PyTorch": ("torch_peer.limits", {}),
            "PyTorch, float32": ("torch_peer.limits", {"dtype": "float32"}),
            "JAX": ("ours.limits", {}),
        },
    ),
    "train": Measure(
        "Training, sentences/s",
        {
            "PyTorch": ("torch_peer.train", {}),
            "sliding": ("ours.train", {"policy": "sliding"}),
            "shared": ("ours.train", {"policy": "shared"}),
            "fast": ("ours.train", {"policy": "disjoint", "fast": True}),
            "fast-int8": ("ours.train", {"policy": "disjoint", "fast": True, "dtype": "int8"}),
        },
    ),
    "train-float32": Measure(
        "Exact training in float32, sentences/s",
        {
            "PyTorch": ("torch_peer.train", {"dtype": "float32"}),
            "sliding": ("ours.train", {"policy": "sliding", "dtype": "float32"}),
        },
    ),
    "decode": Measure(
        "Beam 4, sentences/s",
        {
            "PyTorch": ("torch_peer.decode", {}),
            "sliding": ("ours.decode", {"policy": "sliding"}),
            "shared": ("ours.decode", {"policy": "shared"}),
            "int8": ("ours.decode", {"policy": "sliding", "dtype": "int8"}),
            "fast": ("ours.decode", {"policy": "disjoint", "fast": True}),
            "fast-int8": ("ours.decode", {"policy": "disjoint", "fast": True, "dtype": "int8"}),
        },
    ),
    "latency": Measure(
        "One sentence, greedy, s",
        {
            "PyTorch": ("torch_peer.latency", {}),
            "float32": ("ours.latency", {}),
            "int8": ("ours.latency", {"dtype": "int8"}),
        },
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
    **{
        f"{dtype}{ending}": Measure(
            f"{title}, {dtype}, tokens/s", _beside_llama_cpp(task, dtype, **options)
        )
        for dtype in ("int8", "int4")
        for ending, title, task, options in (
            ("", "Greedy, many sequences", "greedy", {}),
            ("-one", "Greedy, one sequence", "greedy", {"sequences": 1}),
            ("-read", "Reading 512 tokens", "read", {}),
        )
    },
    "transformer-train": Measure(
        "Transformer-base training, sentences/s",
        {"PyTorch": ("transformer_peers.train", {}), "exact": ("ours.train_transformer", {})},
        "preparation.prepare_transformer",
    ),
    "transformer-decode": Measure(
        "Transformer-base, beam 4, sentences/s",
        {
            "PyTorch": ("transformer_peers.decode", {}),
            "CTranslate2": ("transformer_peers.ctranslate", {}),
            "exact": ("ours.decode_transformer", {}),
        },
        "preparation.prepare_transformer",
    ),
    "transformer-int8": Measure(
        "Transformer-base in int8, beam 4, sentences/s",
        {
            "CTranslate2": ("transformer_peers.ctranslate", {"dtype": "int8"}),
            "int8": ("ours.decode_transformer", {"dtype": "int8"}),
        },
        "preparation.prepare_transformer",
    ),
    "command": Measure(
        "An untrained chat model, greedy, start to exit, s",
        {"PyTorch": ("commands.generate", {}), "int8": ("commands.prompted", {})},
        in_seconds=True,
    ),
    "command-one": Measure(
        "The same for one sentence, s", {"int8": ("commands.prompted", {"sentences": 1})}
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
