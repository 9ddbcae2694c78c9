import fcntl
import shlex
import shutil
import subprocess
import sys

import pytest

from tests.launch.rig import AWKWARD, LAUNCH, TOKEN, Rig

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the workers' script needs Linux")

PLACE = ["--zone=us-east5-b", "--project=mine"]
CREATE = ["create", "--type", "v6e-16", "--runtime", "v2-alpha-tpuv6e"]
TRAIN = ["train", "--workdir", "gs://b/run/"]


class Pod(Rig):
    """A rig with two TPU workers, and a small checkout to launch from."""

    def __init__(self, folder):
        super().__init__(folder)
        self.checkout = self.root / "checkout"
        self.launch = shutil.copytree(LAUNCH, self.checkout / "launch")
        self.workers = [self.root / f"worker{i}" / "dempt" for i in range(2)]
        self.env |= {"TPU_NAME": "pod", "TPU_ZONE": "us-east5-b", "TPU_PROJECT": "mine"}
        for name in ("tracked", "deleted", "né w.py", "ignored", ".gitignore"):
            (self.checkout / name).write_text("ignored")
        for command in (["init", "-q"], ["add", "tracked", "deleted"]):
            subprocess.run(["git", *command], cwd=self.checkout, env=self.env, check=True)
        (self.checkout / "deleted").unlink()

    def __call__(self, *args, **more):
        return self.run("tpu.sh", "--poll=0", *args, **more)

    def requests(self):
        calls = [call["args"] for call in self.calls("gcloud")]
        return [args[3:] for args in calls if args[2] == "queued-resources"]

    def remember(self):
        """Saves the state that `resume` needs, without running anything on the workers."""
        self(*CREATE)
        gcloud = self.root / "bin" / "gcloud"
        stand_in = gcloud.read_text()
        gcloud.write_text("#!/bin/sh\n")
        self("setup", HF_TOKEN=TOKEN)
        self(*TRAIN)
        gcloud.write_text(stand_in)
        self.forget()


@pytest.fixture
def pod(tmp_path):
    return Pod(tmp_path)


def test_create_waits_for_the_slice_and_delete_removes_it(pod):
    pod.plan(states=["WAITING_FOR_RESOURCES", "PROVISIONING", "ACTIVE"])
    pod(*CREATE, "--spot", "--", "--description=a b")
    pod("delete")
    create, *polls, delete = pod.requests()
    assert create == [
        *["create", "pod", "--node-id=pod", "--accelerator-type=v6e-16"],
        *["--runtime-version=v2-alpha-tpuv6e", "--spot", "--description=a b", *PLACE],
    ]
    assert [poll[0] for poll in polls] == ["list"] * 3
    assert delete == ["delete", "pod", "--force", "--quiet", *PLACE]


def test_create_reports_a_failed_request(pod):
    pod.plan(states=["FAILED"])
    assert "pod is FAILED" in pod(*CREATE, status=1)[1]
    assert "--spot" not in pod.requests()[0]


def test_a_job_gets_the_checkout_the_token_and_the_same_text(pod):
    pod("setup", HF_TOKEN=TOKEN)
    for worker in pod.workers:
        shipped = {path.name for path in (worker / "source").iterdir()}
        assert shipped == {".gitignore", "launch", "né w.py", "tracked"}
        assert (worker / "token").stat().st_mode & 0o077 == 0
    assert pod.calls("uv")[-1]["args"][-2:] == ["./source[convert]", "jax[tpu]"]

    pod.plan(status={"0": 2})
    decode = ["decode", "--input", "gs://b/in", "--output=gs://b/out", *AWKWARD]
    pod(*decode)
    output, _ = pod("logs", status=2)
    assert output.count("] step 1\n") == output.count("] decode ended with status 2\n") == 2
    jobs = pod.calls("dempt")
    assert {job["cwd"] for job in jobs} == {str(worker / "source") for worker in pod.workers}
    for job in jobs:
        assert job["args"] == ["-m", "dempt_jax", *decode]
        assert (job["env"]["DEMPT_COORDINATOR"], job["env"]["HF_TOKEN"]) == ("auto", TOKEN)
    assert TOKEN not in str([call["args"] for call in pod.calls()])


def test_a_job_outlives_the_connection_and_keeps_others_out_until_stopped(pod):
    pod("setup")
    with pod.holding("0"):
        pod(*TRAIN)
        pod.wait_for("dempt", 2)
        logs = pod.start("tpu.sh", "logs")
        assert logs.stdout.readline().endswith(b"] step 1\n")
        assert "a job is running" in pod(*TRAIN, status=1)[1]
        assert "a job is running" in pod("setup", status=1)[1]
        assert logs.poll() is None
        pod("stop")
        assert logs.wait(timeout=10) == 0
    assert len(pod.calls("dempt")) == len(pod.calls("saved")) == 2

    with (pod.workers[1] / "lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        pod(*TRAIN, status=1)
    assert not (pod.workers[0] / "log.previous").exists(), "the idle worker started alone"


def test_no_job_starts_after_a_failed_setup(pod):
    pod.plan(install_status=1)
    pod("setup", status=1)
    assert "setup has not succeeded" in pod(*TRAIN, status=1)[1]


def test_resume_repeats_the_request_the_code_and_the_command(pod):
    pod(*CREATE, "--spot")
    pod("setup")
    pod(*TRAIN, *AWKWARD)
    pod("logs")
    create = pod.requests()[0]
    for worker in pod.workers:
        shutil.rmtree(worker)
    (pod.checkout / "tracked").write_text("edited since")
    pod.forget()

    pod.plan(states=["SUSPENDING", "SUSPENDED", "PROVISIONING", "ACTIVE"])
    pod("resume")
    requests = pod.requests()
    assert [args[0] for args in requests] == ["list", "list", "delete", "create", "list", "list"]
    assert requests[3] == create
    for job in pod.wait_for("dempt", 2):
        assert job["args"] == ["-m", "dempt_jax", *TRAIN, *AWKWARD]
    assert (pod.workers[1] / "source" / "tracked").read_text() == "ignored"


@pytest.mark.parametrize(
    ("state", "changes"), [("gone", ["create"]), ("WAITING_FOR_RESOURCES", []), ("error", [])]
)
def test_resume_replaces_only_a_request_known_to_be_lost(pod, state, changes):
    pod.remember()
    pod.plan(states=[state, "FAILED"])
    _, errors = pod("resume", status=1, HF_TOKEN=TOKEN)
    assert ("cannot read" if state == "error" else "pod is FAILED") in errors
    assert [args[0] for args in pod.requests() if args[0] != "list"] == changes


def test_resume_rents_nothing_without_the_token_or_for_a_finished_run(pod):
    pod.remember()
    pod.plan(states=["SUSPENDED"], objects=["gs://b/run/finished"])
    assert "HF_TOKEN" in pod("resume", status=2)[1]
    assert "has finished" in pod("resume", HF_TOKEN=TOKEN)[1]
    assert not pod.requests()


def test_a_dry_run_runs_nothing_keeps_nothing_and_shows_no_token(pod):
    pod.remember()

    def kept():
        return {path: path.stat().st_mtime_ns for path in (pod.root / "home").rglob("*")}

    before = kept()
    for command in (CREATE, ["setup"], ["logs"], ["stop"], ["resume"], ["delete"], TRAIN + AWKWARD):
        output, errors = pod("--dry-run", *command, HF_TOKEN=TOKEN)
        assert output.startswith("gcloud compute tpus ") and TOKEN not in output + errors
    *_, start = (word for word in shlex.split(output) if word.startswith("--command="))
    assert shlex.split(start)[3:] == TRAIN + AWKWARD
    assert not pod.calls() and kept() == before
