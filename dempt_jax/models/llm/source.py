"""The model source of the LLM systems: a frozen language model from the Hub or a folder."""

import hashlib
import json
import random
from collections.abc import Sequence
from typing import Any, Self

import jax
import numpy as np
from jax.sharding import Mesh

from dempt_jax.config import default
from dempt_jax.config.schema import BackboneIdentity, Config
from dempt_jax.config.templates import NAMES, PLAIN_V1, TRANSLATOR
from dempt_jax.data.cache import Arrays, cached
from dempt_jax.data.corpora import Corpus
from dempt_jax.data.examples import Examples
from dempt_jax.errors import DemptError
from dempt_jax.models.hub import fetch_architecture
from dempt_jax.models.llm.architecture import Architecture, read_architecture
from dempt_jax.models.llm.backbone import Backbone
from dempt_jax.models.llm.loading import (
    abstract_backbone,
    backbone_fingerprint,
    find_backbone,
    load_backbone,
)
from dempt_jax.models.source import ModelSource, SavedSource, Start
from dempt_jax.text.chat import Skeleton, chat_framing, chat_skeleton
from dempt_jax.text.framing import Framing
from dempt_jax.text.languages import Languages, language_name, short_language_name
from dempt_jax.text.shots import draw_shots, encode_shots
from dempt_jax.text.templates import (
    fixed_length_prompt,
    line_break,
    plain_framing,
    task_line,
    text_framing,
)
from dempt_jax.text.tokenizer import HubTokenizer, Tokens
from dempt_jax.text.translator_template import translator_framing

#: The files that may hold a chat template, or the tokens that it names.
_CHAT_FILES = "*config.json", "special_tokens_map.json", "chat_template.json", "*.jinja"
_CANDIDATE_SHOTS = 10_000
_FIRST_PAIRS = 100_000  # `prompt.shots` draws from so many, which it reads into memory.

_LLAMA = {"model_type": "llama", "rms_norm_eps": 1e-5}
#: The `config.json` of a few models, so that `dempt plan` needs no network or licence for them.
_KNOWN: dict[str, dict[str, Any]] = {
    "meta-llama/Llama-2-7b-hf": {
        **_LLAMA, "vocab_size": 32000, "hidden_size": 4096, "intermediate_size": 11008,
        "num_hidden_layers": 32, "num_attention_heads": 32,
    },
    "bigscience/bloomz-7b1-mt": {
        "model_type": "bloom", "vocab_size": 250880, "n_embed": 4096, "n_layer": 30, "n_head": 32,
    },
    "HuggingFaceTB/SmolLM2-135M": {
        **_LLAMA, "vocab_size": 49152, "hidden_size": 576, "intermediate_size": 1536,
        "num_hidden_layers": 30, "num_attention_heads": 9, "num_key_value_heads": 3,
        "tie_word_embeddings": True, "rope_theta": 100_000,
    },
}  # fmt: skip


def find_architecture(name: str, revision: str | None = None) -> Architecture:
    """Returns a language model's architecture. The presets' models need no download for it."""
    if name in _KNOWN:
        return read_architecture(_KNOWN[name], name)
    return fetch_architecture(name, revision, read_architecture)


def usual_dtype(dtype: str, name: str | None) -> str:
    """Resolves `auto` to int8 on a CPU for the default's backbone, which loses nothing by it."""
    is_default = dtype == "auto" and name == default.BACKBONE
    return "int8" if is_default and jax.default_backend() == "cpu" else dtype


class FrozenLlm(ModelSource):
    """A frozen language model, of which a model folder holds only the name and fingerprint."""

    architecture: Architecture
    tokenizer: HubTokenizer
    abstract = staticmethod(abstract_backbone)

    def __init__(self, name: str, revision: str | None = None) -> None:
        self.snapshot = find_backbone(name, revision)
        self.architecture = self.snapshot.architecture
        self.tokenizer = HubTokenizer.load(self.snapshot.folder)

    @classmethod
    def for_training(
        cls, config: Config, corpora: Sequence[Corpus], saved: SavedSource | None
    ) -> Self:
        source = cls(_backbone_name(config), config.backbone.revision)
        source.snapshot.check_tokenizer(source.tokenizer)
        return source

    @classmethod
    def for_saved(cls, saved: SavedSource, backbone_name: str | None) -> Self:
        name = backbone_name or saved.identity.name or ""
        try:
            return cls(name, saved.identity.revision if name == saved.identity.name else None)
        except DemptError as error:
            raise DemptError(
                f"{error} If the backbone has moved, name it with --backbone."
            ) from error

    @staticmethod
    def planned_architecture(config: Config) -> Architecture:
        return find_architecture(_backbone_name(config), config.backbone.revision)

    @staticmethod
    def fingerprint(name: str) -> str:
        return backbone_fingerprint(find_backbone(name, None))

    def framing(self, config: Config, languages: Languages, several_targets: bool) -> Framing:
        template = config.prompt.template
        if config.prompt.init == "text" or self._converses(template, languages):
            return self.prompt_framing(template, languages)
        name = short_language_name if template == PLAIN_V1 else language_name
        return plain_framing(self.tokenizer, name(languages[1]) if several_targets else None)

    def prompt_framing(self, template: str, languages: Languages) -> Framing:
        """Returns the cues of a template, which is a value from `read_template`."""
        if self._converses(template, languages):
            skeleton, message = self._skeleton(languages), None if template in NAMES else template
            if skeleton and template == TRANSLATOR:
                return translator_framing(self.tokenizer, skeleton, languages)
            return chat_framing(self.tokenizer, skeleton, message, languages)
        source, target = map(
            short_language_name if template == PLAIN_V1 else language_name, languages
        )
        return text_framing(self.tokenizer, source, target, line_break(self.tokenizer, template))

    def _converses(self, template: str, languages: Languages) -> bool:
        """Whether the template is made of messages."""
        if template in ("chat", TRANSLATOR) and not self._skeleton(languages):
            raise DemptError(f"{self.snapshot.name} has no chat template. Choose plain or auto.")
        if template == "auto":
            return bool(self._skeleton(languages))
        return template in ("chat", TRANSLATOR) or template not in NAMES

    def _skeleton(self, languages: Languages) -> Skeleton | None:
        """Returns `chat_skeleton` from the cache, as importing its library takes seconds."""
        folder = self.snapshot.folder

        def render() -> list[Arrays]:
            text = json.dumps(chat_skeleton(folder, languages))
            return [{"json": np.frombuffer(text.encode(), np.uint8)}]

        files = sorted(path for pattern in _CHAT_FILES for path in folder.glob(pattern))
        key = [(path.name, hashlib.sha256(path.read_bytes()).hexdigest()) for path in files]
        texts = json.loads(cached("chat", (key, languages), render)["json"].tobytes())
        return Skeleton(*texts) if texts else None

    def load(self, dtype: str, mesh: Mesh) -> tuple[Backbone, BackboneIdentity]:
        backbone, fingerprint = load_backbone(self.snapshot, dtype, mesh)
        return backbone, BackboneIdentity(self.snapshot.name, self.snapshot.revision, fingerprint)

    def start(
        self, config: Config, languages: Sequence[Languages], corpora: Sequence[Examples]
    ) -> Start:
        """With `prompt.init=text`, builds a few-shot prompt of training pairs to start from."""
        if config.prompt.init != "text":
            return Start()
        rng, shots = random.Random(config.seed), []
        for examples in corpora:
            chosen = rng.sample(range(len(examples)), min(len(examples), _CANDIDATE_SHOTS))
            shots += [examples.framing.pair(*examples.pair(i)) for i in chosen]
        framings = [examples.framing for examples in corpora]
        instruction = self._instruction(framings, languages)
        if (needed := len(framings[0].opening)) > config.prompt.length:
            raise DemptError(f"The template needs a prompt.length of at least {needed}.")
        tokens = fixed_length_prompt(self.tokenizer, instruction, shots, config.prompt.length)
        return Start(np.array(tokens))

    def few_shot_start(
        self, config: Config, corpora: Sequence[Corpus], framings: Sequence[Framing]
    ) -> Start | None:
        """Builds the prompt that an untrained backbone gets, with shots from each corpus."""
        if config.prompt.shots is None:
            return None
        tokens = self._instruction(framings, [corpus.languages for corpus in corpora])
        for corpus, framing in zip(corpora, framings, strict=True):
            sides = corpus.train.source.first(_FIRST_PAIRS), corpus.train.target.first(_FIRST_PAIRS)
            names = "prompt.shots", corpus.train.name
            shots = draw_shots(zip(*sides, strict=True), config.prompt.shots, config.seed, names)
            for source, target in encode_shots(shots, self.tokenizer, framing):
                tokens += framing.pair(source, target)
        return Start(np.array(tokens))

    def _instruction(self, framings: Sequence[Framing], languages: Sequence[Languages]) -> Tokens:
        """Returns the text that opens the prompt, before any shots."""
        opening, *others = {framing.opening for framing in framings}
        if others:
            raise DemptError(
                "All language pairs share one prompt, so prompt.template may name a language only "
                f"in the line with {{source}} or after it. {TRANSLATOR} names them before."
            )
        return opening or task_line(self.tokenizer, languages)


def _backbone_name(config: Config) -> str:
    if not config.backbone.name:
        raise DemptError(f"system={config.system} needs a language model in backbone.name.")
    return config.backbone.name
