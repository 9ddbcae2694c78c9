"""Writes a model as an adapter that the PEFT library loads."""

import json
from pathlib import Path

from dempt_jax.artifacts.folder import SavedModel, write_tensors
from dempt_jax.artifacts.settings import Settings
from dempt_jax.errors import DemptError
from dempt_jax.files import explain_errors, write_whole
from dempt_jax.models.llm.source import FrozenLlm
from dempt_jax.systems import SYSTEMS
from dempt_jax.systems.interface import ExportsPeft
from dempt_jax.text.tokenizer import HubTokenizer


def export_peft(path: Path, output: Path, backbone_name: str | None = None) -> None:
    """Exports the model at `path`. Of its backbone, it reads only the config and the tokeniser."""
    saved, peft = SavedModel.read(path), None
    folder, settings = saved.folder, saved.settings
    system = SYSTEMS[settings.system].build(settings, settings.text.framing)
    if isinstance(system, ExportsPeft):
        source = FrozenLlm.for_saved(saved.source, backbone_name)
        saved.check(
            source.abstract(source.architecture, "float32"), settings.backbone, "--backbone"
        )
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
    inputs = _inputs(settings, source.tokenizer)
    with explain_errors("write", output):
        output.mkdir(parents=True, exist_ok=True)
    write_tensors(output / "adapter_model.safetensors", peft.tensors)
    for name, content in (("framing.json", inputs), ("adapter_config.json", config)):
        write_whole(
            output / name, f"{json.dumps(content, indent=2, ensure_ascii=False)}\n".encode()
        )


def _inputs(settings: Settings, tokenizer: HubTokenizer) -> dict[str, object]:
    """Lists, for each language pair, the cues that the adapter was trained with."""
    return {
        f"{pair.source_lang}-{pair.target_lang}": {
            "ids": vars(pair.framing),
            "template": tokenizer.decode_verbatim(pair.framing.source_before)
            + " {source}"
            + tokenizer.decode_verbatim((*pair.framing.source_after, pair.framing.target_start)),
        }
        for pair in settings.pairs
    }
