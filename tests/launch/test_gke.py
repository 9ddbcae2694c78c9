import re
import signal

import pytest
import yaml

from tests.launch.rig import AWKWARD, LAUNCH, TOKEN, Rig


@pytest.fixture
def rig(tmp_path):
    return Rig(tmp_path)


TRAIN = ["train", "--workdir", "gs://b/run"]


def render(rig, options):
    """Returns the JobSet, the spec of its job, that of its pods, and their container."""
    output, _ = rig.run("gke.sh", "--dry-run", "--image=i", *options.split(), *TRAIN)
    assert not rig.calls()
    return parts(output)


def parts(manifest):
    jobset = yaml.safe_load(manifest)
    job = jobset["spec"]["replicatedJobs"][0]["template"]["spec"]
    pod = job["template"]["spec"]
    return jobset, job, pod, pod["containers"][0]


def variables(container):
    return {item["name"]: item.get("value") or item["valueFrom"] for item in container["env"]}


def expand(text, env):
    """Expands variables in a container's argument as Kubernetes does."""
    return re.sub(r"\$\$|\$\((\w+)\)", lambda m: env.get(m[1], m[0]) if m[1] else "$", text)


@pytest.mark.parametrize("locale", ["C", "C.UTF-8"])
def test_text_reaches_the_program_through_the_applied_manifest(rig, locale):
    options = ["--image", "r/i:1", "--tpu", "t", "--topology", "4x4", "--hf-secret", "hub"]
    rig.run("gke.sh", *options, *TRAIN, *AWKWARD, HF_TOKEN=TOKEN, LC_ALL=locale)
    assert [call["args"] for call in rig.calls()] == [["apply", "-f", "-"]]
    manifest = (rig.root / "applied.yaml").read_bytes()
    *_, container = parts(manifest)
    env = variables(container)
    assert env.pop("HF_TOKEN") == {"secretKeyRef": {"name": "hub", "key": "token"}}
    assert TOKEN.encode() not in manifest
    assert env == {"DEMPT_COORDINATOR": "auto"} and container["image"] == "r/i:1"

    _, script = container["command"]
    assert f"COPY {script} launch/" in (LAUNCH / "Dockerfile").read_text()
    rig.run(LAUNCH.parent / script, *(expand(arg, env) for arg in container["args"]))
    assert rig.calls("dempt")[0]["args"] == ["-m", "dempt_jax", *TRAIN, *AWKWARD]


@pytest.mark.parametrize(
    ("shape", "hosts", "chips"),
    [("4x4", 4, 4), ("2x2x2", 2, 4), ("1x1", 1, 1), ("2x4 --chips 8", 1, 8)],
)
def test_a_slice_gets_one_pod_for_each_host(rig, shape, hosts, chips):
    jobset, job, pod, container = render(rig, f"--tpu tpu-v6e-slice --topology {shape}")
    assert job["completions"] == job["parallelism"] == hosts
    assert container["resources"]["limits"] == {"google.com/tpu": chips}
    assert pod["nodeSelector"] == {
        "cloud.google.com/gke-tpu-accelerator": "tpu-v6e-slice",
        "cloud.google.com/gke-tpu-topology": shape.split()[0],
    }
    assert bool(jobset["metadata"]["annotations"]) == (hosts > 1)


def test_gpu_pods_are_told_where_to_meet(rig):
    options = "--gpu nvidia-l4 --nodes 3 --chips 2 --spot --name mt --namespace 12"
    jobset, job, pod, container = render(rig, f"{options} --service-account buckets")
    env = variables(container)
    replicated = jobset["spec"]["replicatedJobs"][0]["name"]
    assert env["DEMPT_COORDINATOR"] == f"mt-{replicated}-0-0.mt:8476"
    assert env["DEMPT_PROCESSES"] == "3" and job["completions"] == 3
    assert "job-completion-index" in env["DEMPT_PROCESS_ID"]["fieldRef"]["fieldPath"]
    assert container["resources"]["limits"] == {"nvidia.com/gpu": 2}
    assert pod["nodeSelector"] == {
        "cloud.google.com/gke-accelerator": "nvidia-l4",
        "cloud.google.com/gke-spot": "true",
    }
    assert jobset["metadata"]["namespace"] == "12" and pod["serviceAccountName"] == "buckets"


def test_only_bad_input_is_never_retried(rig):
    jobset, job, pod, container = render(rig, "--gpu g --restarts 4 --grace 60")
    policy = jobset["spec"]["failurePolicy"]
    assert (policy["maxRestarts"], job["backoffLimit"]) == (4, 0)
    assert [(rule["action"], rule["onJobFailureReasons"]) for rule in policy["rules"]] == [
        ("FailJobSet", ["PodFailurePolicy"])
    ]
    codes = {"containerName": container["name"], "operator": "In", "values": [2]}
    assert job["podFailurePolicy"]["rules"] == [{"action": "FailJob", "onExitCodes": codes}]
    assert (pod["restartPolicy"], pod["terminationGracePeriodSeconds"]) == ("Never", 60)
    rig.plan(status={"0": 2})
    rig.run("gke-pod.sh", *TRAIN, status=2)


@pytest.mark.parametrize(("ended", "expected"), [(0, 75), (1, 1)])
def test_a_stopped_pod_saves_and_does_not_count_as_a_success(rig, ended, expected):
    with rig.holding("0", status={"0": ended}):
        pod = rig.start("gke-pod.sh", *TRAIN)
        rig.wait_for("dempt", 1)
        pod.send_signal(signal.SIGTERM)
        assert pod.wait(timeout=10) == expected
        assert rig.calls("saved")
