"""Applies the options of one use of a model: its languages, its context and its head weights."""

from dataclasses import replace
from typing import Any

from dempt_jax.artifacts.settings import Settings
from dempt_jax.config.schema import Options
from dempt_jax.errors import DemptError
from dempt_jax.systems import SYSTEMS
from dempt_jax.systems.rules import resolve_system


def apply_options(settings: Settings, options: Options) -> Settings:
    """Returns the settings with the options applied, or refuses those that do not suit them."""
    chosen = settings.for_languages(options.source_lang, options.target_lang)
    seed = settings.seed if options.seed is None else options.seed
    return resolve_system(
        replace(_with_weights(_with_context(chosen, options), options), seed=seed)
    )


def _given(options: Options, prefix: str) -> dict[str, Any]:
    """Returns the options with this prefix that are set."""
    return {k: v for k, v in vars(options).items() if k.startswith(prefix) and v is not None}


def _with_context(settings: Settings, options: Options) -> Settings:
    context, kind = settings.context, options.context
    budget = {k.removeprefix("context_"): n for k, n in _given(options, "context_").items()}
    asked = [f"--context-{key} {n}" for key, n in budget.items() if n]
    if kind == "none":
        if asked:
            raise DemptError(f"{asked[0]} makes no sense with --context none.")
        return replace(settings, context=replace(context, tokens=0))
    asked += [f"--context {kind}"] * bool(kind)
    if asked and (context.empty or context.origin == "sentence"):
        raise DemptError(
            f"{asked[0]} makes no sense for this {settings.system} model, which was trained "
            "without earlier sentences."
        )
    if kind in ("source", "target") and context.target != (kind == "target"):
        raise DemptError(
            f"--context {kind} makes no sense for a model that was trained with "
            f"context.target={context.target}."
        )
    if kind:
        context = replace(context, origin="random" if kind == "random" else "document")
    return replace(settings, context=replace(context, **budget))


def _with_weights(settings: Settings, options: Options) -> Settings:
    weights = _given(options, "lambda_")
    for key, weight in weights.items():
        flag = f"--{key.replace('_', '-')}"
        if f"heads.{key}" not in SYSTEMS[settings.system].options:
            raise DemptError(f"{flag} makes no sense for {settings.system}, which has no heads.")
        if weight and not getattr(settings.heads, key):
            raise DemptError(f"{flag} must be 0: with heads.{key}=0, that head was never trained.")
    return replace(settings, heads=replace(settings.heads, **weights))
