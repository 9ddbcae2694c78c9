"""Joins a command to the other processes of its job, and leaves it without ever hanging."""

import contextlib
import ctypes
import os
import re
import signal
import sys
import traceback
from collections.abc import Iterator, Mapping
from typing import Any, NoReturn

from dempt_jax.errors import DemptError, first_line

#: The exit status when another process was lost: sysexits.h's "try again".
LOST = 75

_LOST_SIGNS = re.compile("gloo|nccl|coordination|barrier|UNAVAILABLE|DEADLINE_EXCEEDED", re.I)
_LOOPBACK = ("127.", "[::1]:")


def may_span_machines(environment: Mapping[str, str]) -> bool:
    """Whether this process belongs to a job that may have processes on other machines."""
    address = environment.get("DEMPT_COORDINATOR", "")
    return bool(address) and not address.startswith(_LOOPBACK)


def read_job(environment: Mapping[str, str]) -> dict[str, Any] | None:
    """Reads the arguments of `jax.distributed.initialize`, or returns `None` for a lone process."""

    def number(name: str, default: str = "") -> int:
        if not re.fullmatch("[0-9]+", value := environment.get(name) or default):
            raise DemptError(f"{name} is {value!r}; it must be a whole number.")
        return int(value)

    if not (address := environment.get("DEMPT_COORDINATOR")):
        return None
    options: dict[str, Any] = {"heartbeat_timeout_seconds": number("DEMPT_TIMEOUT", "100")}
    if address == "auto":
        # JAX would give a Slurm task one GPU, even where it is alone on a node with eight.
        alone = environment.get("SLURM_NTASKS", 0) == environment.get("SLURM_STEP_NUM_NODES")
        if alone and "JAX_LOCAL_DEVICE_IDS" not in environment:
            options["local_device_ids"] = []
        return options
    if not re.fullmatch(".+:[0-9]+", address):
        raise DemptError(f"DEMPT_COORDINATOR is {address!r}; it must be HOST:PORT or auto.")
    count, index = number("DEMPT_PROCESSES"), number("DEMPT_PROCESS_ID")
    if index >= count:
        raise DemptError(f"DEMPT_PROCESS_ID is {index}; it must be below DEMPT_PROCESSES, {count}.")
    if address.startswith(_LOOPBACK):  # JAX would listen on every interface.
        options["coordinator_bind_address"] = address
    return options | {
        "coordinator_address": address,
        "num_processes": count,
        "process_id": index,
        "cluster_detection_method": "deactivate",
    }


@contextlib.contextmanager
def join_job() -> Iterator[bool]:
    """Joins the job's other processes, if any, and yields whether this one writes the results.

    Enter it before JAX computes anything.
    """
    options = read_job(os.environ)
    if options is None:
        yield True
        return
    import jax

    from dempt_jax.parallel import hosts

    # This service would swallow SIGTERM in every command. Training has its own handler, which
    # also works in a lone process.
    jax.config.update("jax_enable_preemption_service", False)
    with _abort_as_lost():
        try:
            jax.distributed.initialize(**options)
        except (ValueError, RuntimeError) as error:
            raise DemptError(
                f"Cannot join the other processes ({_reason(error)}). Check DEMPT_COORDINATOR."
            ) from error
        try:
            with _stdout_to_stderr():  # Gloo and NCCL print on standard output.
                # A first collective connects the processes before any of them can fall far behind.
                hosts.on_any_host(False)
                yield hosts.is_leader()
            jax.distributed.shutdown()
        except hosts.SharedError:
            jax.distributed.shutdown()
            raise
        except BaseException as error:
            _exit_after(error)


def _exit_after(error: BaseException) -> NoReturn:
    """Reports the error and exits at once.

    In a normal exit, JAX would wait for processes that are waiting for this one.
    """
    if isinstance(error, KeyboardInterrupt):
        os._exit(130)
    if _LOST_SIGNS.search(str(error.__cause__ or "" if isinstance(error, DemptError) else error)):
        _lost(_reason(error.__cause__ or error))
    expected = isinstance(error, DemptError | OSError)
    text = f"error: {error}" if expected else "".join(traceback.format_exception(error))
    print(text, file=sys.stderr, flush=True)
    os._exit(2 if expected else 1)


def _lost(reason: str) -> NoReturn:
    print(
        f"error: Lost contact with another process of this job ({reason}). "
        "Start all of them again; training resumes from its last checkpoint.",
        file=sys.stderr,
        flush=True,
    )
    os._exit(LOST)


@contextlib.contextmanager
def _abort_as_lost() -> Iterator[None]:
    """Reports SIGABRT as a lost process.

    JAX's runtime aborts when another process is gone, from a thread that Python's signal handlers
    miss.
    """
    handler = ctypes.CFUNCTYPE(None, ctypes.c_int)(lambda _: _lost("JAX gives its cause above"))
    install = ctypes.CDLL(None).signal
    install.argtypes, install.restype = (ctypes.c_int, ctypes.c_void_p), ctypes.c_void_p
    before = install(signal.SIGABRT, handler)
    try:
        yield
    finally:
        install(signal.SIGABRT, before)


@contextlib.contextmanager
def _stdout_to_stderr() -> Iterator[None]:
    """Redirects the file descriptor of standard output, so that C libraries are affected too."""
    output = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        ctypes.CDLL(None).fflush(None)
        os.dup2(output, 1)
        os.close(output)


def _reason(error: BaseException) -> str:
    return first_line(error)[:200]
