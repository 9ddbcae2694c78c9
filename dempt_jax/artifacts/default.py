"""Loads the default translator: a prompted chat model that takes any pair of languages."""

import functools
from dataclasses import replace

import jax
import psutil

from dempt_jax.artifacts.model import Model
from dempt_jax.artifacts.prompting import prompted_model
from dempt_jax.config import default
from dempt_jax.config.schema import ContextConfig, DecodeConfig, MeshConfig, Options
from dempt_jax.config.templates import TRANSLATOR
from dempt_jax.errors import DemptError
from dempt_jax.models.llm.loading import abstract_backbone
from dempt_jax.models.llm.source import find_architecture, usual_dtype
from dempt_jax.reporting import log
from dempt_jax.text.languages import Languages, bare_language, language_name, standard_code

#: What the process needs besides the weights, for one document and for many.
_LEAST_BYTES, _AMPLE_BYTES = 1 << 30, 5 << 29


def default_model(dtype: str, sizes: MeshConfig) -> Model:
    """Returns the model for its first two languages. `Model.with_options` turns it to others."""
    dtype = usual_dtype(dtype, default.BACKBONE)
    if jax.default_backend() == "cpu":
        _check_memory(dtype)
    first, second, *_ = default.KNOWN_LANGUAGES
    options = Options(context="target")
    model = prompted_model(default.BACKBONE, (first, second), (), options, dtype, sizes, TRANSLATOR)
    turn = model.redirect
    assert turn

    def tuned(model: Model) -> Model:
        return replace(
            model, settings=replace(model.settings, decode=DecodeConfig(**default.SEARCH))
        )

    def redirect(model: Model, languages: Languages) -> Model:
        for code in map(standard_code, languages):
            if bare_language(code) not in default.KNOWN_LANGUAGES:
                _warn_of(bare_language(code))
        return tuned(turn(model, languages))

    settings = replace(model.settings, context=ContextConfig(**default.CONTEXT))
    known = default.KNOWN_LANGUAGES
    return tuned(replace(model, settings=settings, redirect=redirect, known_languages=known))


def _check_memory(dtype: str) -> None:
    """Refuses a machine that cannot hold the model, before its weights are downloaded."""
    weights = abstract_backbone(find_architecture(default.BACKBONE), dtype).weights
    size = sum(x.size * x.dtype.itemsize for x in jax.tree.leaves(weights))
    memory, least = psutil.virtual_memory(), size + _LEAST_BYTES
    needs = (
        f"In {dtype}, the default translator needs {_gib(least)} to {_gib(size + _AMPLE_BYTES)} "
        "GiB of memory"
    )
    if memory.total < least:
        advice = "Try --dtype int4, or an --endpoint." if dtype != "int4" else "Try an --endpoint."
        raise DemptError(f"{needs}, and this machine has {_gib(memory.total)}. {advice}")
    if memory.available < least:
        log.warning(f"{needs}, and only {_gib(memory.available)} are free. Close other programs.")


def _gib(size: int) -> str:
    return f"{size / (1 << 30):.1f}"


@functools.cache
def _warn_of(language: str) -> None:
    log.warning(
        f"The default translator was not made for {language_name(language)}, so expect mistakes. "
        f"It knows {', '.join(default.KNOWN_LANGUAGES)}."
    )
