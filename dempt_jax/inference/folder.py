"""Writes and reads model folders. `docs/model-folder.md` gives the format."""

import dataclasses
import json
from collections.abc import Mapping
from pathlib import Path

import jax
import numpy as np
import safetensors.numpy
from flax.traverse_util import flatten_dict, unflatten_dict

from dempt_jax.backbones.architecture import Architecture
from dempt_jax.backbones.base import Backbone
from dempt_jax.backbones.hub import Snapshot, find_backbone
from dempt_jax.backbones.loading import abstract_backbone, load_backbone
from dempt_jax.config.schema import MeshConfig
from dempt_jax.config.settings import FORMAT_VERSION, Settings, find_model, read_settings
from dempt_jax.corpus import vocabulary
from dempt_jax.corpus.tokenizer import HubTokenizer, Tokenizer
from dempt_jax.errors import DemptError
from dempt_jax.files import attempt, write_whole
from dempt_jax.inference.card import MARK, model_card
from dempt_jax.inference.model import Model
from dempt_jax.parallel import hosts
from dempt_jax.parallel.axes import adapter_shardings
from dempt_jax.parallel.mesh import make_mesh
from dempt_jax.parallel.transfer import fetch, place
from dempt_jax.systems import SYSTEMS, make_system
from dempt_jax.systems.interface import Start, Tree


def save_model(model: Model, folder: Path, training: Mapping[str, object]) -> None:
    """`training` records the step and its validation scores, for people to read.

    Every host must call it, and one writes.
    """
    adapter = fetch(model.mesh, model.adapter)
    if not hosts.is_leader():
        return
    settings = dataclasses.asdict(model.settings)
    del settings["heads"]["bias"], settings["heads"]["width"]  # The tensors tell both.
    for section in {"heads", "lora", "transformer"} - adapter.keys():
        del settings[section]
    description = {"format_version": FORMAT_VERSION, **settings, "training": dict(training)}
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in () if model.system.frozen else model.tokenizer.files().items():
        write_whole(folder / name, content)
    write_tensors(folder / "model.safetensors", flatten_dict(adapter, sep="."))
    card = folder / "README.md"
    if not card.exists() or MARK.encode() in card.read_bytes():
        count = sum(tensor.size for tensor in jax.tree.leaves(adapter))
        write_whole(card, model_card(model.settings, count, training).encode())
    write_whole(folder / "model.json", f"{json.dumps(description, indent=2)}\n".encode())


def write_tensors(path: Path, tensors: Mapping[str, np.ndarray]) -> None:
    plain = {name: np.ascontiguousarray(tensor, np.float32) for name, tensor in tensors.items()}
    write_whole(path, safetensors.numpy.save(plain))


def load_model(
    path: Path,
    backbone_name: str | None = None,
    dtype: str = "auto",
    sizes: MeshConfig | None = None,
) -> Model:
    """Opens a model folder, or a work folder that holds one."""
    folder = find_model(path)
    settings, adapter = read_settings(folder), read_adapter(folder)
    tokenizer: Tokenizer
    if SYSTEMS[settings.system].frozen:
        snapshot = find_snapshot(settings, backbone_name)
        tokenizer = HubTokenizer.load(snapshot.folder)
        mesh = running_mesh(sizes or MeshConfig(), snapshot.architecture)
        backbone, fingerprint = load_backbone(snapshot, dtype, mesh)
        if fingerprint != settings.backbone.fingerprint:
            raise DemptError(
                f"The backbone at {snapshot.name} has other weights than those that {folder} was "
                f"trained on ({settings.backbone.name}). Name a copy of the original with "
                "--backbone."
            )
    elif backbone_name or dtype == "int8":
        flag = "--backbone" if backbone_name else "--dtype int8"
        raise DemptError(f"{flag} is for a frozen backbone, and this {settings.system} has none.")
    else:
        architecture, tokenizer = Architecture.of(settings.transformer), read_tokenizer(folder)
        mesh = running_mesh(sizes or MeshConfig(), architecture)
        backbone = abstract_backbone(architecture, dtype, mesh)
    check_adapter(adapter, settings, backbone, folder)
    return Model(
        settings, backbone, place(adapter, adapter_shardings(mesh, adapter)), tokenizer, mesh
    )


def find_snapshot(settings: Settings, name: str | None) -> Snapshot:
    """The model's backbone, or the one at `name` if it has moved."""
    identity = settings.backbone
    try:
        revision = identity.revision if name in (None, identity.name) else None
        return find_backbone(name or identity.name or "", revision)
    except DemptError as error:
        raise DemptError(f"{error} If the backbone has moved, name it with --backbone.") from error


def running_mesh(sizes: MeshConfig, architecture: Architecture) -> jax.sharding.Mesh:
    """Of several hosts, each gets a mesh of its own if the `sizes` leave that open and allow it."""
    alone = sizes.data == -1 and jax.local_device_count() % abs(sizes.fsdp * sizes.tensor) == 0
    devices = jax.local_devices() if alone and -1 not in (sizes.fsdp, sizes.tensor) else None
    return make_mesh(sizes, architecture.dimensions, devices=devices)


def read_tokenizer(folder: Path) -> Tokenizer:
    """That of a model which has no frozen backbone to take it from."""
    with attempt("read the vocabulary in", folder, "Copy the model folder again."):
        if (folder / "tokenizer.json").exists():
            return HubTokenizer.load(folder)
        model = (folder / vocabulary.FILE).read_bytes()
    try:
        return vocabulary.LearnedTokenizer(model)
    except (RuntimeError, ValueError) as error:
        raise DemptError(
            f"Cannot read {folder / vocabulary.FILE}. Copy the folder again."
        ) from error


def read_adapter(folder: Path, name: str = "model.safetensors") -> Tree:
    path = folder / name
    try:
        return unflatten_dict(safetensors.numpy.load(path.read_bytes()), sep=".")
    except (OSError, safetensors.SafetensorError) as error:
        raise DemptError(f"Cannot read {path} ({error}). Copy the model folder again.") from error


def check_adapter(adapter: Tree, settings: Settings, backbone: Backbone, folder: Path) -> None:
    found = {name: tensor.shape for name, tensor in flatten_dict(adapter, sep=".").items()}
    heads = dataclasses.replace(settings.heads, width=found.get("heads.source.b1", [None])[0])
    system = make_system(dataclasses.replace(settings, heads=heads), settings.text.framing)
    shapes = jax.eval_shape(
        lambda b: system.fold(b, system.init(b, jax.random.key(0), Start())), backbone
    )
    expected = {name: leaf.shape for name, leaf in flatten_dict(shapes, sep=".").items()}
    for name in sorted(expected.keys() | found.keys()):
        if expected.get(name) != found.get(name):
            raise DemptError(
                f"{folder / 'model.safetensors'} does not match its model.json: {name} is "
                f"{found.get(name, 'absent')} but should be {expected.get(name, 'absent')}. "
                "Copy the model folder again."
            )
