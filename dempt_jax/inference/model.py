"""A model ready to run."""

import functools
from dataclasses import dataclass, replace

from jax.sharding import Mesh

from dempt_jax.backbones.base import Backbone
from dempt_jax.config.settings import Settings
from dempt_jax.corpus.glossary import Glossary
from dempt_jax.corpus.reading import Reading
from dempt_jax.corpus.tokenizer import Tokenizer
from dempt_jax.systems import SYSTEMS, make_system
from dempt_jax.systems.interface import System, Tree


@dataclass(frozen=True)
class Model:
    settings: Settings
    backbone: Backbone
    adapter: Tree
    tokenizer: Tokenizer
    mesh: Mesh
    glossary: Glossary | None = None

    @functools.cached_property
    def system(self) -> System:
        return make_system(self.settings, self.settings.text.framing)

    @property
    def reading(self) -> Reading:
        return SYSTEMS[self.settings.system].reading(self.settings, self.settings.text.framing)

    def merged(self) -> "Model":
        """The same model in the form that runs fastest, which may not be one that can be saved."""
        backbone, adapter = self.system.merge(self.backbone, self.adapter)
        return replace(self, backbone=backbone, adapter=adapter)
