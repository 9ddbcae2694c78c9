"""Multi-resolution training (Sun et al. 2022): Doc2Sent, or Doc2Doc with `context.many_to_many`."""

from dataclasses import replace

from dempt_jax.config.schema import SystemConfig
from dempt_jax.data.examples import Grouping
from dempt_jax.systems import concat


def _grouping(config: SystemConfig, training: bool) -> Grouping:
    if training:
        return "resolutions"
    return "chunks" if config.context.many_to_many else "windows"


DEFINITION = replace(
    concat.DEFINITION,
    options=("context.many_to_many",),
    default_context={"many_to_many": False},
    grouping=_grouping,
)
