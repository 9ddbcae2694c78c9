"""Makes sure that a work folder belongs to this run, and to no other process."""

import contextlib
import dataclasses
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock
import jax

from dempt_jax.artifacts.folder import SavedModel
from dempt_jax.artifacts.model import digest_of
from dempt_jax.config.parsing import flatten
from dempt_jax.config.schema import Config
from dempt_jax.config.templates import PLAIN_V1
from dempt_jax.errors import DemptError
from dempt_jax.files import explain_errors, in_bucket, write_json
from dempt_jax.outputs import check_writable
from dempt_jax.parallel import hosts
from dempt_jax.systems.rules import resolve_system

FORMAT_VERSION = 1

_TEMPLATE = "prompt.template"

#: Keys that change neither the batches nor the updates, so a run may resume with other values.
#: The backbone's name is among them because its fingerprint is compared instead.
_FREE = (
    "mesh.",
    "decode.batch_size",
    "decode.raw",
    "backbone.name",
    "backbone.revision",
    "train.accumulation",
    "train.remat",
    "train.log_every",
    "train.checkpoint_every",
    "train.valid_every",
)


def is_free(key: str) -> bool:
    """Whether a key may change on resuming. For keys about reading, the text's digest decides."""
    return key.startswith(_FREE) or key.endswith((".document_ids", ".format", ".encoding"))


@contextlib.contextmanager
def lock(workdir: Path) -> Iterator[None]:
    """Makes the work folder and locks it. A bucket has no locks, and is only checked."""
    with contextlib.ExitStack() as stack:
        with hosts.failing_together(), explain_errors("use the work folder", workdir):
            if in_bucket(workdir):
                check_writable(workdir / "run.json")
            elif hosts.is_leader():
                workdir.mkdir(parents=True, exist_ok=True)
                try:
                    stack.enter_context(filelock.FileLock(workdir / ".lock", blocking=False))
                except filelock.Timeout as error:
                    raise DemptError(
                        f"Another run is using {workdir}. Wait for it, or choose another --workdir."
                    ) from error
        yield


def with_recorded_prompt(workdir: Path, config: Config) -> Config:
    """Lets a run that is older than a prompt key go on as it began.

    It keeps the template `plain-v1` in place of `plain`, and its prompts' start and length.
    """
    prompt = config.prompt
    with contextlib.suppress(OSError, KeyError, TypeError, ValueError):  # `check` reports these.
        recorded = {_TEMPLATE: PLAIN_V1} | json.loads((workdir / "run.json").read_bytes())["config"]
        if not has_results(workdir):
            return config
        if (recorded[_TEMPLATE], prompt.template) == (PLAIN_V1, "plain"):
            prompt = dataclasses.replace(prompt, template=PLAIN_V1)
        if "prompt.shots" not in recorded:
            prompt = dataclasses.replace(prompt, shots=None)
    return dataclasses.replace(config, prompt=prompt)


def check(workdir: Path, config: Config, digests: Mapping[str, str]) -> None:
    """Refuses a folder with another run's results. `digests` stand in for the keys they name."""
    if not has_results(workdir):  # Such a run may be started again with a mended config.
        return
    try:
        saved = json.loads((workdir / "run.json").read_bytes())
        version, before = saved["format_version"], saved["config"] | saved["digests"]
    except (OSError, KeyError, TypeError, ValueError) as error:
        raise DemptError(
            f"{workdir} holds a model or checkpoints but no readable run.json, so it is not known "
            "whose they are. Choose another --workdir."
        ) from error
    if version != FORMAT_VERSION:
        raise DemptError(f"{workdir} has the format version {version}. Upgrade dempt_jax.")
    # A key that is newer than the folder's run had its default value.
    before = _values(resolve_system(Config().resolved())) | {_TEMPLATE: PLAIN_V1} | before
    dropped = dict.fromkeys(key for key in before if key.startswith("data.corpora."))
    differences = [
        f"{key} was {before.get(key)} and is now {value}"
        for key, value in {**dropped, **_values(config), **digests}.items()
        if before.get(key) != value and (key in digests or not is_free(key))
    ]
    if differences:
        raise DemptError(
            f"{workdir} belongs to a run with another config: {'; '.join(differences)}. "
            "Use the earlier values to resume it, or choose another --workdir."
        )


def start_digest(saved: SavedModel) -> str:
    """Identifies the model in `train.init_from` by its weights."""
    return f"adapter {digest_of(jax.tree.leaves(saved.adapter))[:12]}"


def weights_digest(fingerprint: str) -> str:
    """Identifies the backbone by the fingerprint of its weights."""
    return f"weights {fingerprint[:12]}"


def recorded_digest(workdir: Path, key: str) -> str | None:
    """Returns the digest that a folder's run recorded for a key, if there is one."""
    with contextlib.suppress(OSError, KeyError, TypeError, ValueError):
        return str(json.loads((workdir / "run.json").read_bytes())["digests"][key])
    return None


def has_results(workdir: Path) -> bool:
    """Whether the folder holds more than the untrained model of a run that has not finished."""
    if any(path.name.isdigit() for path in workdir.glob("checkpoints/*")):
        return True
    try:
        step = json.loads((workdir / "model" / "model.json").read_bytes())["training"]["step"]
    except (OSError, KeyError, TypeError, ValueError):
        return (workdir / "model").exists()
    return step != 0 or (workdir / "finished").exists() or not (workdir / "run.json").exists()


def record(workdir: Path, config: Config, digests: Mapping[str, str]) -> None:
    """Writes `run.json`, and checks that all hosts have this run and see this folder."""
    run = {"format_version": FORMAT_VERSION, "config": _values(config), "digests": dict(digests)}
    # Paths may differ among hosts; the digests say whether what they name does.
    first, *others = hosts.gather({**_values(config), **digests})
    if keys := [key for key in first if any(other.get(key) != first[key] for other in others)]:
        raise hosts.SharedError(f"The processes of this job differ in {', '.join(keys)}.")
    with hosts.failing_together():
        if hosts.is_leader():
            write_json(workdir / "run.json", run)
    if hosts.on_any_host(not _appears(workdir / "run.json")):
        raise hosts.SharedError(
            f"Not every host sees {workdir}. Choose a --workdir on a shared file system or in a "
            "bucket (gs://...)."
        )


def _appears(path: Path) -> bool:
    """Whether the file exists. A network file system may hide it until its folder is listed."""
    with contextlib.suppress(OSError):
        return path.exists() or path.name in (other.name for other in path.parent.iterdir())
    return False


def _values(config: Config) -> dict[str, Any]:
    return flatten(dataclasses.asdict(config))
