"""The model source of the encoder-decoder systems."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
from jax.sharding import Mesh

from dempt_jax.config.schema import BackboneIdentity, Config, SystemConfig
from dempt_jax.config.templates import NAMES, PLAIN_V1
from dempt_jax.data.cache import Arrays, cached
from dempt_jax.data.corpora import Corpus
from dempt_jax.data.examples import Examples
from dempt_jax.errors import DemptError
from dempt_jax.files import explain_errors
from dempt_jax.models.hub import Snapshot, fetch_architecture, find_snapshot
from dempt_jax.models.kernels.native.library import chosen_instructions
from dempt_jax.models.seq2seq import marian_tokenizer, pretrained, t5, tags, vocabulary
from dempt_jax.models.seq2seq.network import WEIGHTS, EncoderDecoder, TransformerShape
from dempt_jax.models.source import QUANTIZED, ModelSource, SavedSource, Start, Tree, compute_dtype
from dempt_jax.reporting import log
from dempt_jax.text.framing import Framing
from dempt_jax.text.languages import Languages
from dempt_jax.text.tokenizer import HubTokenizer, Tokenizer

_VOCABULARY_SENTENCES = 2_000_000
_UNTRAINED = BackboneIdentity(None, None, None)


@dataclass
class Seq2Seq(ModelSource):
    """A new, a pretrained or a saved model. A model folder holds its weights and vocabulary."""

    architecture: TransformerShape
    tokenizer: Tokenizer
    identity: BackboneIdentity = _UNTRAINED
    #: Whether pretrained language tags come before the text. `None` is for a learned vocabulary.
    tags_lead: bool | None = None
    #: The pretrained model whose weights `load` has to read, and then those weights.
    snapshot: Snapshot[TransformerShape] | None = None
    pretrained: Tree = None

    @classmethod
    def for_training(
        cls, config: Config, corpora: Sequence[Corpus], saved: SavedSource | None
    ) -> Self:
        _refuse(config.backbone.dtype in QUANTIZED, f"backbone.dtype={config.backbone.dtype}")
        if saved:
            return cls.for_saved(saved, None)
        if name := config.backbone.chosen_name:
            return cls.named(name, config.backbone.revision)
        learned = _learn_vocabulary(corpora, config.transformer.vocabulary)
        shape = TransformerShape.of(replace(config.transformer, vocabulary=learned.size))
        return cls(shape, learned)

    @classmethod
    def named(cls, name: str, revision: str | None = None) -> Self:
        """Makes the source of a pretrained model in a folder or on the Hub."""
        snapshot = find_snapshot(name, revision, pretrained.read_shape)
        is_t5, folder = snapshot.architecture.config.style == "t5", snapshot.folder
        tokenizer = t5.load_tokenizer(folder) if is_t5 else _pretrained_tokenizer(folder)
        tags_lead = tags.tags_lead(folder)
        snapshot.check_tokenizer(tokenizer)
        return cls(snapshot.architecture, tokenizer, tags_lead=tags_lead, snapshot=snapshot)

    @classmethod
    def for_saved(cls, saved: SavedSource, backbone_name: str | None) -> Self:
        _refuse(bool(backbone_name), "--backbone")
        shape, tokenizer = TransformerShape.of(saved.transformer), _read_tokenizer(saved.folder)
        tags_lead = not saved.framing.target_after if saved.identity.name else None
        return cls(shape, tokenizer, saved.identity, tags_lead)

    @staticmethod
    def planned_architecture(config: Config) -> TransformerShape:
        if name := config.backbone.chosen_name:
            return fetch_architecture(name, config.backbone.revision, pretrained.read_shape)
        return TransformerShape.of(config.transformer)

    @staticmethod
    def abstract(
        architecture: TransformerShape,
        dtype: str,
        mesh: Mesh | None = None,
        platform: str | None = None,
    ) -> EncoderDecoder:
        computed, instructions = compute_dtype(dtype, platform), chosen_instructions(mesh, platform)
        bits = QUANTIZED.get(dtype, 8 * computed.itemsize)
        return EncoderDecoder(architecture, computed, mesh, instructions=instructions, bits=bits)

    @staticmethod
    def fingerprint(name: str) -> str:
        return pretrained.read_weights(find_snapshot(name, None, pretrained.read_shape))[1]

    @staticmethod
    def max_positions(config: SystemConfig) -> int | None:
        shape = config.transformer
        return shape.max_positions if shape.positions == "learned" else None

    def framing(self, config: Config, languages: Languages, several_targets: bool) -> Framing:
        tokenizer, eos, template = self.tokenizer, self.tokenizer.eos, config.prompt.template
        is_t5 = self.architecture.config.style == "t5" and self.tags_lead is not None
        if template not in ("plain", PLAIN_V1) and (template in NAMES or not is_t5):
            raise DemptError(
                "prompt.template is for a frozen backbone. Among encoder-decoders only T5 takes "
                "one, which is a text with {source} in it."
            )
        if is_t5:
            assert isinstance(tokenizer, HubTokenizer)
            framing = t5.t5_framing(tokenizer, languages, template)
        elif self.tags_lead is not None:
            framing = tags.pretrained_framing(tokenizer, languages, self.tags_lead)
        elif not several_targets:
            framing = Framing(eos, eos, source_after=(eos,))
        elif tag := tokenizer.find(vocabulary.language_tag(languages[1])):
            framing = Framing(eos, eos, source_before=(tag,), source_after=(eos,))
        else:
            raise DemptError(
                f"The vocabulary of train.init_from has no tag for {languages[1]}, so that model "
                "cannot take on this target language."
            )
        masks = map(tokenizer.find, (vocabulary.MASK, "<unk>"))
        return replace(framing, mask=next((token for token in masks if token is not None), None))

    def load(self, dtype: str, mesh: Mesh) -> tuple[EncoderDecoder, BackboneIdentity]:
        if dtype in QUANTIZED and not chosen_instructions(mesh):
            log.warning(
                f"An encoder-decoder in {dtype} needs the native kernels on a single CPU device, "
                "so its weights stay floats."
            )
        if snapshot := self.snapshot:
            self.pretrained, fingerprint = pretrained.read_weights(snapshot)
            self.identity = BackboneIdentity(snapshot.name, snapshot.revision, fingerprint)
        return self.abstract(self.architecture, dtype, mesh), self.identity

    def start(
        self, config: Config, languages: Sequence[Languages], corpora: Sequence[Examples]
    ) -> Start:
        """Hands the pretrained weights over, so that this host's copy is freed once placed."""
        weights, self.pretrained = self.pretrained, None
        return Start(adapter=weights and {WEIGHTS: weights})

    def files(self) -> dict[str, bytes]:
        return self.tokenizer.files()


def _refuse(given: bool, option: str) -> None:
    if given:
        raise DemptError(f"{option} is for a frozen backbone, and an encoder-decoder has none.")


def _learn_vocabulary(corpora: Sequence[Corpus], size: int) -> Tokenizer:
    """Learns one vocabulary from a sample of all training text, or reads it from the cache."""
    texts = [side for corpus in corpora for side in (corpus.train.source, corpus.train.target)]
    targets = sorted({corpus.languages[1] for corpus in corpora})

    def learn() -> list[Arrays]:
        sentences = (text.sample(_VOCABULARY_SENTENCES // len(texts)) for text in texts)
        model = vocabulary.learn(itertools.chain(*sentences), size, targets)
        return [{"model": np.frombuffer(model, np.uint8)}]

    key = [text.digest for text in texts], size, targets
    return vocabulary.LearnedTokenizer(cached("pieces", key, learn)["model"].tobytes())


def _pretrained_tokenizer(folder: Path) -> Tokenizer:
    is_marian = (folder / marian_tokenizer.FILES[0]).exists()
    return marian_tokenizer.MarianTokenizer(folder) if is_marian else HubTokenizer.load(folder)


def _read_tokenizer(folder: Path) -> Tokenizer:
    with explain_errors("read the vocabulary in", folder, "Copy the model folder again."):
        if any((folder / name).exists() for name in ("tokenizer.json", *marian_tokenizer.FILES)):
            return _pretrained_tokenizer(folder)
        model = (folder / vocabulary.FILE).read_bytes()
    try:
        return vocabulary.LearnedTokenizer(model)
    except (RuntimeError, ValueError) as error:
        raise DemptError(
            f"Cannot read {folder / vocabulary.FILE}. Copy the folder again."
        ) from error
