"""An untrained backbone, prompted with an instruction and a few translated examples."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dempt_jax.artifacts.model import Model
from dempt_jax.artifacts.settings import Settings, TextSettings
from dempt_jax.config.schema import (
    Config,
    ContextConfig,
    DataConfig,
    DecodeConfig,
    MeshConfig,
    Options,
    PromptConfig,
)
from dempt_jax.config.templates import NAMES, PARAGRAPH, read_template
from dempt_jax.errors import DemptError
from dempt_jax.models.hub import model_type
from dempt_jax.models.llm.source import FrozenLlm
from dempt_jax.models.seq2seq.pretrained import FAMILIES
from dempt_jax.models.seq2seq.source import Seq2Seq
from dempt_jax.models.seq2seq.t5 import check_task
from dempt_jax.models.seq2seq.tags import check_pair
from dempt_jax.models.source import Tree
from dempt_jax.parallel.mesh import inference_mesh
from dempt_jax.systems.cmt_pt import prompting_adapter
from dempt_jax.systems.rules import resolve_system
from dempt_jax.text.framing import Framing
from dempt_jax.text.languages import Languages
from dempt_jax.text.shots import TextPair, encode_shots
from dempt_jax.text.templates import task_line
from dempt_jax.text.tokenizer import Tokens

_LENGTH_RATIO = 2.0  # Used when there are no examples to estimate it from.


class _Prompt(NamedTuple):
    """The instruction with its examples, the cues that follow, and the limit that they suggest."""

    tokens: Tokens
    framing: Framing
    length_ratio: float


def prompted_model(
    name: str,
    languages: Languages,
    shots: Sequence[TextPair],
    options: Options,
    dtype: str,
    sizes: MeshConfig,
    template: str = "plain",
) -> Model:
    """Makes a few-shot prompted model, whose default context and seed are those of `options`.

    A pretrained encoder-decoder needs no prompt, and is taken as it is.
    """
    if model_type(name) in FAMILIES:
        if shots or template in {*NAMES} - {"plain"} or options.context != "none":
            raise DemptError(
                f"{name} is an encoder-decoder, which takes no examples, chat or context until "
                "it is trained to."
            )
        return _untrained_translator(name, languages, dtype, sizes, read_template(template))
    if template == PARAGRAPH and options.context != "target":
        raise DemptError(f"The template {PARAGRAPH} is for target context. Add --context target.")
    template, llm = read_template(template), FrozenLlm(name)
    prompt = _prompt(llm, template, languages, shots)
    mesh = inference_mesh(sizes, llm.architecture.dimensions)
    backbone, identity = llm.load(dtype, mesh)

    @functools.cache
    def adapter_for(tokens: Tokens) -> Tree:
        return prompting_adapter(backbone, np.array(tokens))

    def settings_for(languages: Languages, prompt: _Prompt) -> Settings:
        return Settings(
            backbone=identity,
            source_lang=languages[0],
            target_lang=languages[1],
            text=TextSettings(DataConfig.max_tokens, prompt.framing),
            decode=DecodeConfig(length_ratio=prompt.length_ratio),
            system="cmt_pt",
            seed=options.seed or 0,
            context=ContextConfig(target=options.context == "target"),
            prompt=PromptConfig(len(prompt.tokens), template=template),
        )

    def redirect(model: Model, languages: Languages) -> Model:
        """The examples are of the first pair, and so are left out."""
        other = _prompt(llm, template, languages, ())
        settings = replace(settings_for(languages, other), context=model.settings.context)
        return replace(model, settings=settings, adapter=adapter_for(other.tokens), unmerged=None)

    settings, adapter = settings_for(languages, prompt), adapter_for(prompt.tokens)
    model = Model(settings, llm, backbone, adapter, mesh, prompted=True, redirect=redirect)
    return replace(model, default_context=options.context)


def _prompt(
    llm: FrozenLlm, template: str, languages: Languages, shots: Sequence[TextPair]
) -> _Prompt:
    framing = llm.prompt_framing(template, languages)
    pairs = encode_shots(shots, llm.tokenizer, framing)
    instruction = framing.opening or task_line(llm.tokenizer, [languages])
    tokens = sum((framing.pair(*pair) for pair in pairs), instruction)
    source, target = (sum(len(pair[side]) for pair in pairs) for side in (0, 1))
    return _Prompt(tokens, framing, 1.5 * target / source if pairs else _LENGTH_RATIO)


def _untrained_translator(
    name: str, languages: Languages, dtype: str, sizes: MeshConfig, template: str
) -> Model:
    source = Seq2Seq.named(name)
    config = Config(system="transformer", prompt=PromptConfig(template=template))
    config = resolve_system(source.architecture.fit(config))

    def text_for(languages: Languages) -> TextSettings:
        assert source.snapshot
        check_pair(source.snapshot.folder, languages)
        if template == "plain":
            check_task(source.snapshot.folder, languages)
        framing = source.framing(config, languages, several_targets=False)
        return TextSettings(config.data.max_tokens, framing)

    def redirect(model: Model, languages: Languages) -> Model:
        turned = replace(model.settings, source_lang=languages[0], target_lang=languages[1])
        return replace(model, settings=replace(turned, text=text_for(languages)))

    text, mesh = text_for(languages), inference_mesh(sizes, source.architecture.dimensions)
    network, identity = source.load(dtype, mesh)
    settings = Settings(
        backbone=identity,
        source_lang=languages[0],
        target_lang=languages[1],
        text=text,
        decode=DecodeConfig(length_ratio=_LENGTH_RATIO),
        system=config.system,
        context=config.context,
        transformer=config.transformer,
    )
    model = Model(settings, source, network, None, mesh, redirect=redirect)
    return replace(model, adapter=model.place(source.start(config, [languages], []).adapter))
