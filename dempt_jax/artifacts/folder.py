"""Writes and reads model folders. `docs/stored-formats.md` gives the format."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import jax
import numpy as np
import safetensors.numpy
from flax.traverse_util import flatten_dict, unflatten_dict

from dempt_jax.artifacts.card import MARK, model_card
from dempt_jax.artifacts.model import Model
from dempt_jax.artifacts.settings import FORMAT_VERSION, Settings, find_model, read_settings
from dempt_jax.config.schema import BackboneIdentity, MeshConfig
from dempt_jax.errors import DemptError
from dempt_jax.files import write_json, write_whole
from dempt_jax.models.llm.source import usual_dtype
from dempt_jax.models.source import Network, SavedSource, Start, Tree
from dempt_jax.parallel import hosts
from dempt_jax.parallel.mesh import inference_mesh
from dempt_jax.parallel.transfer import fetch
from dempt_jax.systems import SYSTEMS


def save_model(model: Model, folder: Path, training: Mapping[str, object]) -> None:
    """Writes a model folder. Every host must call it, and the leader writes.

    `training` records the step and its validation scores, for people to read.
    """
    adapter = fetch(model.adapter)
    if not hosts.is_leader():
        return
    settings = dataclasses.asdict(model.settings)
    del settings["heads"]["bias"], settings["heads"]["width"]  # The tensors' shapes give both.
    own_sections = SYSTEMS[model.settings.system].sections
    for section in {"heads", "lora", "transformer", "custom"} - {*own_sections}:
        del settings[section]
    description = {"format_version": FORMAT_VERSION, **settings, "training": dict(training)}
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in model.source.files().items():
        write_whole(folder / name, content)
    write_whole(folder / "model.safetensors", tensor_bytes(flatten_dict(adapter, sep=".")))
    card = folder / "README.md"
    if not card.exists() or MARK.encode() in card.read_bytes():
        count = sum(tensor.size for tensor in jax.tree.leaves(adapter))
        write_whole(card, model_card(model.settings, count, training).encode())
    write_json(folder / "model.json", description)


def tensor_bytes(tensors: Mapping[str, np.ndarray]) -> bytes:
    """Returns a safetensors file of the tensors, in float32."""
    plain = {name: np.ascontiguousarray(tensor, np.float32) for name, tensor in tensors.items()}
    return safetensors.numpy.save(plain)


@dataclass(frozen=True)
class SavedModel:
    """The contents of a model folder, in this host's memory."""

    folder: Path
    settings: Settings
    adapter: Tree

    @classmethod
    def read(cls, path: Path) -> "SavedModel":
        """Reads a model folder, or a work folder that holds one."""
        folder = find_model(path)
        return cls(folder, read_settings(folder), read_tensors(folder / "model.safetensors"))

    @property
    def source(self) -> SavedSource:
        s = self.settings
        return SavedSource(self.folder, s.backbone, s.transformer, s.text.framing)

    def check(self, network: Network, identity: BackboneIdentity, flag: str) -> None:
        """Refuses another backbone than its own, which `flag` names, or tensors that do not fit."""
        own = self.settings.backbone
        if identity.fingerprint != own.fingerprint:
            raise DemptError(
                f"The backbone at {identity.name} has other weights than those that {self.folder} "
                f"was trained on ({own.name}). Name a copy of the original with {flag}."
            )
        definition = SYSTEMS[self.settings.system]
        config = definition.sized_by(self.settings, self.adapter)
        system = definition.build(config, self.settings.text.framing)
        variables = jax.eval_shape(system.init, network, jax.random.key(0), Start())
        expected = _shapes(jax.eval_shape(system.fold, network, variables))
        found = _shapes(self.adapter)
        for name in sorted(expected.keys() | found.keys()):
            if expected.get(name) != found.get(name):
                raise DemptError(
                    f"{self.folder / 'model.safetensors'} does not match its model.json: {name} is "
                    f"{found.get(name, 'absent')} but should be {expected.get(name, 'absent')}. "
                    "Copy the model folder again."
                )


def load_model(
    path: Path, backbone: str | None = None, dtype: str = "auto", sizes: MeshConfig | None = None
) -> Model:
    """Puts the model of a model folder, or of a work folder, on the devices."""
    saved = SavedModel.read(path)
    source = SYSTEMS[saved.settings.system].source.for_saved(saved.source, backbone)
    mesh = inference_mesh(sizes or MeshConfig(), source.architecture.dimensions)
    network, identity = source.load(usual_dtype(dtype, saved.settings.backbone.name), mesh)
    saved.check(network, identity, "--backbone")
    model = Model(saved.settings, source, network, None, mesh)
    return replace(model, adapter=model.place(saved.adapter))


def read_tensors(path: Path) -> Tree:
    try:
        return unflatten_dict(safetensors.numpy.load(path.read_bytes()), sep=".")
    except (OSError, safetensors.SafetensorError) as error:
        raise DemptError(f"Cannot read {path} ({error}). Copy the model folder again.") from error


def _shapes(adapter: Tree) -> dict[str, tuple[int, ...]]:
    return {name: x.shape for name, x in flatten_dict(adapter, sep=".").items()}
