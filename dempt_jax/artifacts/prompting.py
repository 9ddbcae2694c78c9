"""An untrained backbone, prompted with an instruction and a few translated examples."""

import random
from collections.abc import Iterable, Sequence

import numpy as np

from dempt_jax.artifacts.model import Model
from dempt_jax.artifacts.settings import Settings, TextSettings
from dempt_jax.config.schema import (
    ContextConfig,
    DataConfig,
    DecodeConfig,
    MeshConfig,
    Options,
    PromptConfig,
)
from dempt_jax.errors import DemptError
from dempt_jax.models.llm.source import FrozenLlm
from dempt_jax.parallel.mesh import inference_mesh
from dempt_jax.systems.cmt_pt import prompting_adapter
from dempt_jax.text.documents import clean
from dempt_jax.text.languages import Languages
from dempt_jax.text.templates import task_line, text_framing

TextPair = tuple[str, str]

_SHOTS = 2
_LONGEST_SHOT = 1000  # Characters on a side.
_LENGTH_RATIO = 2.0  # Used when there are no examples to estimate it from.


def draw_shots(examples: Iterable[TextPair], count: int | None, seed: int) -> list[TextPair]:
    """Draws `count` pairs for a few-shot prompt, preferring those of 10 to 30 words."""
    pairs = [(clean(source), clean(target)) for source, target in examples]
    usable = [pair for pair in pairs if all(0 < len(side) <= _LONGEST_SHOT for side in pair)]
    count = min(_SHOTS, len(usable)) if count is None else count
    if not 0 <= count <= len(usable):
        raise DemptError(
            f"--shots is {count}; it must be from 0 to the number of usable pairs in --examples, "
            f"{len(usable)}."
        )
    ordinary = [pair for pair in usable if all(10 <= len(side.split()) <= 30 for side in pair)]
    return random.Random(seed).sample(ordinary if len(ordinary) >= count else usable, count)


def prompted_model(
    name: str,
    languages: Languages,
    shots: Sequence[TextPair],
    options: Options,
    dtype: str,
    sizes: MeshConfig,
) -> Model:
    """Makes a few-shot prompted model, whose default context and seed are those of `options`."""
    llm = FrozenLlm(name)
    framing = text_framing(llm.tokenizer, *languages)
    pairs = [llm.tokenizer.encode_sentences(shot) for shot in shots]
    tokens = sum((framing.pair(*pair) for pair in pairs), task_line(llm.tokenizer, [languages]))
    source, target = (sum(len(pair[side]) for pair in pairs) for side in (0, 1))

    mesh = inference_mesh(sizes, llm.architecture.dimensions)
    backbone, identity = llm.load(dtype, mesh)
    settings = Settings(
        backbone=identity,
        source_lang=languages[0],
        target_lang=languages[1],
        text=TextSettings(DataConfig.max_tokens, framing),
        decode=DecodeConfig(length_ratio=1.5 * target / source if pairs else _LENGTH_RATIO),
        system="cmt_pt",
        seed=options.seed or 0,
        context=ContextConfig(target=options.context == "target"),
        prompt=PromptConfig(len(tokens)),
    )
    adapter = prompting_adapter(backbone, np.array(tokens))
    return Model(settings, llm, backbone, adapter, mesh, default_context=options.context)
