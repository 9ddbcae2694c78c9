"""Tests how a process finds its job. Nothing here connects to anything."""

import os

import pytest
from jax._src.clusters import ClusterEnv

from dempt_jax import DemptError
from dempt_jax.cli.command import run
from dempt_jax.parallel.startup import read_job

EXPLICIT = {"DEMPT_COORDINATOR": "127.0.0.1:9", "DEMPT_PROCESSES": "2", "DEMPT_PROCESS_ID": "1"}


@pytest.mark.parametrize(("tasks", "devices"), [("2", []), ("16", [3])])
def test_a_slurm_task_alone_on_its_node_takes_every_gpu(monkeypatch, tasks, devices):
    slurm = {
        "SLURM_JOB_ID": "7",
        "SLURM_STEP_NODELIST": "127.0.0.1",
        "SLURM_STEP_NUM_NODES": "2",
        "SLURM_NTASKS": tasks,
        "SLURM_PROCID": "1",
        "SLURM_LOCALID": "3",
    }
    for name, value in slurm.items():
        monkeypatch.setenv(name, value)
    given = read_job(slurm | {"DEMPT_COORDINATOR": "auto"}).get("local_device_ids")
    found = ClusterEnv.auto_detect_unset_distributed_params(None, None, None, given, "slurm", 1)
    assert found[3] == devices  # JAX hides no device for an empty list.
    assert read_job(slurm) is None
    assert read_job(slurm | EXPLICIT)["cluster_detection_method"] == "deactivate"


@pytest.mark.parametrize(
    "change",
    [
        {"DEMPT_COORDINATOR": "no-port"},
        {"DEMPT_PROCESSES": ""},
        {"DEMPT_PROCESS_ID": "2"},
        {"DEMPT_TIMEOUT": "soon"},
    ],
)
def test_a_bad_variable_is_named(change):
    with pytest.raises(DemptError, match=f"^{next(iter(change))} is"):
        read_job(EXPLICIT | change)


@pytest.mark.parametrize(
    ("coordinator", "cached"),
    [("", True), ("127.0.0.1:9", True), ("[::1]:9", True), ("auto", False), ("a.invalid:9", False)],
)
def test_only_processes_of_one_machine_get_the_default_cache(monkeypatch, coordinator, cached):
    environment = {"DEMPT_CACHE": os.environ["DEMPT_CACHE"], "DEMPT_COORDINATOR": coordinator}
    monkeypatch.setattr(os, "environ", environment)
    run(lambda _: None, [])  # This command joins no job.
    assert ("JAX_COMPILATION_CACHE_DIR" in environment) == cached
    environment["JAX_COMPILATION_CACHE_DIR"] = "shared"
    run(lambda _: None, [])
    assert environment["JAX_COMPILATION_CACHE_DIR"] == "shared"


def test_a_job_does_not_read_standard_input(dempt, monkeypatch):
    for name, value in EXPLICIT.items():
        monkeypatch.setenv(name, value)
    status, _, messages = dempt("decode", "--model=any")
    assert status == 2 and "--input" in messages
