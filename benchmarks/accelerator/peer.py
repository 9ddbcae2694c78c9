"""Times the PyTorch peer on the same workload. This imports no JAX."""

from types import ModuleType

from benchmarks.accelerator.job import Figures, Job, Skipped
from benchmarks.accelerator.rounds import first_round, load_workload
from benchmarks.speed.workload import Workload

_ADVICE = "Name a Python with PyTorch's CUDA build in --peer-python."


def train(job: Job) -> Figures:
    workload = load_workload(job)
    return first_round(_peer(workload).train(workload))


def decode(job: Job) -> Figures:
    workload = load_workload(job)
    return first_round(_peer(workload).decode(workload))


def _peer(workload: Workload) -> ModuleType:
    """Imports the peer, or skips the part if PyTorch is missing or cannot use the device."""
    if workload.platform == "tpu":
        raise Skipped("The PyTorch peer does not run on a TPU.")
    try:
        import torch
    except ModuleNotFoundError as error:
        raise Skipped(f"PyTorch is not installed. {_ADVICE}") from error
    if workload.platform != "cpu" and not torch.cuda.is_available():
        raise Skipped(f"This PyTorch cannot use the GPU. {_ADVICE}")
    from benchmarks.speed import torch_peer

    return torch_peer
