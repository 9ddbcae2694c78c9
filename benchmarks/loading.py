"""Measures the memory that each of several local processes takes to load its part of a backbone."""

import argparse
import multiprocessing
import os
import resource
import socket
import sys
import time

import psutil


def load(name: str, address: str, count: int, number: int) -> None:
    """Joins the job as process `number` of `count`, loads its part, and prints what that took."""
    os.environ.update(JAX_PLATFORMS="cpu", DEMPT_COORDINATOR=address)
    os.environ.update(DEMPT_PROCESSES=str(count), DEMPT_PROCESS_ID=str(number))
    from dempt_jax.config.schema import MeshConfig
    from dempt_jax.models.llm.loading import abstract_backbone, find_backbone, load_backbone
    from dempt_jax.parallel.devices import bytes_on_a_device
    from dempt_jax.parallel.mesh import make_mesh
    from dempt_jax.parallel.startup import join_job

    with join_job():
        snapshot = find_backbone(name)
        snapshot.weight_files()
        mesh = make_mesh(MeshConfig(fsdp=count), snapshot.architecture.dimensions)
        share = bytes_on_a_device(abstract_backbone(snapshot.architecture, "auto", mesh).weights)
        before, started = psutil.Process().memory_info().rss, time.perf_counter()
        load_backbone(snapshot, "auto", mesh)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 - before
        seconds = time.perf_counter() - started
    print(f"Process {number}: share {share >> 20} MiB, peak {peak >> 20} MiB, {seconds:.1f} s")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.loading", description=__doc__)
    parser.add_argument("--backbone", default="HuggingFaceTB/SmolLM2-135M")
    parser.add_argument("--processes", type=int, default=4)
    args = parser.parse_args()
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    job = {"name": args.backbone, "address": address, "count": args.processes}
    spawn = multiprocessing.get_context("spawn")
    processes = [
        spawn.Process(target=load, kwargs=job | {"number": n}) for n in range(args.processes)
    ]
    for process in processes:
        process.start()
    sys.exit(any([process.join() or process.exitcode for process in processes]))


if __name__ == "__main__":
    main()
