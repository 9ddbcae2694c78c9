"""Writes a model as an adapter that the PEFT library loads."""

from pathlib import Path

from dempt_jax.artifacts.folder import SavedModel, tensor_bytes
from dempt_jax.errors import DemptError
from dempt_jax.files import json_bytes
from dempt_jax.models.llm.source import FrozenLlm
from dempt_jax.outputs import Outputs
from dempt_jax.systems import SYSTEMS
from dempt_jax.systems.interface import ExportsPeft
from dempt_jax.text.framing import Framing
from dempt_jax.text.tokenizer import HubTokenizer

_FILES = "adapter_model.safetensors", "framing.json", "adapter_config.json"


def export_peft(
    path: Path, output: Path, backbone_name: str | None = None, overwrite: bool = False
) -> None:
    """Exports the model at `path`. Of its backbone, it reads only the config and the tokeniser."""
    weights_file, cues_file, config_file = members = [output / name for name in _FILES]
    outputs = Outputs(folder=output, members=members, overwrite=overwrite)
    saved, peft = SavedModel.read(path), None
    folder, settings = saved.folder, saved.settings
    system = SYSTEMS[settings.system].build(settings, settings.text.framing)
    if isinstance(system, ExportsPeft):
        source = FrozenLlm.for_saved(saved.source, backbone_name)
        backbone = source.abstract(source.architecture, "float32")
        saved.check(backbone, settings.backbone, "--backbone")
        peft = system.peft(source.architecture, saved.adapter)
    if peft is None:
        raise DemptError(
            f"PEFT cannot run the {settings.system} model in {folder}. It runs mt_lora, mt_pt, and "
            "cmt_pt without context.shift."
        )
    config = peft.config | {
        "task_type": "CAUSAL_LM",
        "inference_mode": True,
        "base_model_name_or_path": source.snapshot.name,
        "revision": source.snapshot.revision,
    }
    cues = {
        f"{pair.source_lang}-{pair.target_lang}": _cues(pair.framing, source.tokenizer)
        for pair in settings.pairs
    }
    with outputs.writing() as stage:
        stage.write(weights_file, tensor_bytes(peft.tensors))
        stage.write(cues_file, json_bytes(cues))
        stage.write(config_file, json_bytes(config))


def _cues(framing: Framing, tokenizer: HubTokenizer) -> dict[str, object]:
    """Gives the cues that the adapter was trained with, as token ids and as a template."""
    before = tokenizer.decode_verbatim(framing.source_before)
    after = tokenizer.decode_verbatim((*framing.source_after, framing.target_start))
    return {"ids": vars(framing), "template": f"{before} {{source}}{after}"}
