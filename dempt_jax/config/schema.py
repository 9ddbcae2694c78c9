"""Every config key with its type and default. `docs/configuration.md` explains them."""

import codecs
from dataclasses import dataclass, field, fields, replace
from typing import Annotated, Any, Literal

from dempt_jax.config.parsing import Bounds
from dempt_jax.config.system_names import BUILT_IN, find_registered
from dempt_jax.errors import DemptError

Count = Annotated[int, Bounds(0)]
Positive = Annotated[int, Bounds(1)]
Amount = Annotated[float, Bounds(0)]
Share = Annotated[float, Bounds(0, 1)]
Policy = Literal["sliding", "shared", "disjoint"]
Seed = Annotated[int, Bounds(0, 2**32 - 1)]
Candidates = Annotated[int, Bounds(1, 128)]

#: How `mbr` samples, unless it is told otherwise.
MBR_SAMPLES, MBR_TEMPERATURE = 16, 0.5
#: Python's codecs for other things than files. Some would yield halves of surrogate pairs.
_NOT_FOR_FILES = "idna", "punycode", "raw-unicode-escape", "unicode-escape", "utf-7"


def is_text_encoding(name: str) -> bool:
    """Returns whether `name` is an encoding in which text files are saved."""
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        return False
    return codecs.lookup(name).name not in _NOT_FOR_FILES


@dataclass(frozen=True)
class BackboneConfig:
    """Which pretrained model to load, and in what precision."""

    name: str | None = "HuggingFaceTB/SmolLM2-135M"
    revision: str | None = None
    dtype: Literal["auto", "float32", "bfloat16", "int8", "int4"] = "auto"

    @property
    def chosen_name(self) -> str | None:
        """The name, or `None` if it is the default LLM, which no encoder-decoder can use."""
        return None if self.name == BackboneConfig.name else self.name


@dataclass(frozen=True)
class BackboneIdentity:
    """The pretrained weights behind a model. All fields are `None` if it has none."""

    name: str | None
    revision: str | None
    fingerprint: str | None


@dataclass(frozen=True)
class ParallelFiles:
    """The files of one split of a corpus. `source` alone may hold both languages."""

    source: str | None = None
    target: str | None = None
    document_ids: str | None = None


@dataclass(frozen=True, kw_only=True)
class FileOptions:
    """How to read files. An option that is `None` is left to the reader."""

    #: A name in `formats.registry`, which checks it.
    format: str | None = None
    encoding: str | None = None
    blank_lines: Literal["boundary", "sentence", "ignore"] | None = None
    document_column: str | None = None

    def __post_init__(self) -> None:
        if self.encoding and not is_text_encoding(self.encoding):
            raise DemptError(
                f"There is no text encoding {self.encoding!r}. Give one such as cp1252 or gb18030."
            )


@dataclass(frozen=True)
class CorpusConfig(FileOptions):
    """One parallel corpus: its languages, its files and how to read them."""

    source_lang: str | None = None
    target_lang: str | None = None
    train: ParallelFiles = ParallelFiles()
    valid: ParallelFiles = ParallelFiles()
    sentences: Positive | None = None

    def file_options(self, defaults: FileOptions | None = None) -> FileOptions:
        """Returns this corpus's file options, taking those that are unset from `defaults`."""
        names = (option.name for option in fields(FileOptions))
        return FileOptions(**{n: getattr(self, n) or getattr(defaults, n, None) for n in names})


@dataclass(frozen=True)
class DataConfig(CorpusConfig):
    """The main corpus, any further `corpora`, and how they are filtered and mixed."""

    max_tokens: Annotated[int, Bounds(8, 4096)] = 256
    corpora: dict[str, CorpusConfig] = field(default_factory=dict)
    temperature: Annotated[float, Bounds(0.1)] = 1.0


@dataclass(frozen=True)
class ContextConfig:
    """Which earlier text a sentence gets as context, and how the model sees it."""

    tokens: Count = 256
    policy: Policy = "sliding"
    sentences: Count | None = None
    origin: Literal["document", "random", "sentence"] = "document"
    target: bool = False
    merged: bool = False
    many_to_many: bool | None = None
    discount: Share = 1.0
    shift: Count | Literal["corpus", "window"] = 0
    segment_embedding: Literal["learned", "sinusoidal"] | None = None

    @property
    def empty(self) -> bool:
        """Whether no earlier sentence is ever seen."""
        return self.tokens == 0 or self.sentences == 0


@dataclass(frozen=True)
class PromptConfig:
    """The trainable prompts, and the transfer layer between phases."""

    length: Positive = 64
    init: Literal["random", "text"] = "text"
    transfer_width: Positive | None = None
    transfer: bool = True
    type_embedding: bool = True
    context_gradient: bool = True
    #: A name or a text, as `config/templates.py` describes.
    template: str = "plain"
    #: Starts the prompts from a few-shot prompt of so many pairs, which then sets `length`.
    shots: Count | None = None
    #: The rank of LoRA updates that train beside the prompts, or 0 for none.
    lora_rank: Count = 0


@dataclass(frozen=True)
class LoraConfig:
    """The low-rank adapters of `mt_lora` and `cmt_lora`."""

    rank: Positive = 16
    scale: Annotated[float, Bounds(1e-3)] = 1.0


@dataclass(frozen=True)
class HeadsConfig:
    """DeMPT's heads for context and source, and their weights in the mixture."""

    lambda_context: Share = 1 / 3
    lambda_source: Share = 1 / 3
    activation: Literal["relu", "tanh"] = "relu"
    residual: bool | None = None
    mixture: Literal["probabilities", "logits"] = "probabilities"
    bias: bool = True
    width: Positive | None = None

    def __post_init__(self) -> None:
        if self.lambda_context + self.lambda_source > 1 + 1e-9:
            raise DemptError("heads.lambda_context + heads.lambda_source must be at most 1.")


@dataclass(frozen=True)
class TransformerConfig:
    """The architecture of an encoder-decoder, and the training keys that only it has."""

    vocabulary: Positive = 32_000
    width: Positive = 512
    heads: Positive = 8
    mlp_width: Positive = 2048
    encoder_layers: Positive = 6
    decoder_layers: Positive = 6
    norm: Literal["post", "pre"] = "post"
    positions: Literal["sinusoidal", "learned", "fairseq", "relative"] = "sinusoidal"
    #: For relative positions: how many kinds of distance there are, and the longest told apart.
    buckets: Annotated[int, Bounds(4)] = 32
    max_distance: Annotated[int, Bounds(4)] = 128
    max_positions: Annotated[int, Bounds(32)] = 1024
    activation: Literal["relu", "gelu", "gelu_tanh", "silu"] = "relu"
    #: `t5` has RMS norms and no biases, and scales a tied output layer instead of attention.
    style: Literal["bart", "t5"] = "bart"
    gated_mlp: bool = False
    head_width: Positive | None = None
    tied: bool = True
    scale_embedding: bool = True
    embedding_norm: bool = False
    logit_bias: bool = False
    dropout: Annotated[float, Bounds(0, 0.9)] = 0.1
    word_dropout: Share | None = None
    global_layers: Count = 2
    sentence_stage: Amount | None = None
    loaded_rate_factor: Amount | None = None

    def __post_init__(self) -> None:
        if (self.width % self.heads and not self.head_width) or self.width % 4:
            raise DemptError(
                f"transformer.width is {self.width}; it must be a multiple of 4 and of "
                f"transformer.heads, {self.heads}."
            )

    @property
    def head_dim(self) -> int:
        return self.head_width or self.width // self.heads

    def with_training_keys(self, other: "TransformerConfig") -> "TransformerConfig":
        """Returns this architecture with `other`'s values for keys that fine-tuning may change."""
        keys = "dropout", "word_dropout", "global_layers", "sentence_stage", "loaded_rate_factor"
        return replace(self, **{key: getattr(other, key) for key in keys})


@dataclass(frozen=True)
class TrainConfig:
    """The optimiser, its schedule, checkpoints and validation."""

    init_from: str | None = None
    steps: Count | None = None
    epochs: Amount = 4.0
    batch_tokens: Positive = 4096
    accumulation: Positive | None = None
    remat: Literal["auto", "none", "elementwise", "products", "full"] = "auto"
    learning_rate: Amount = 1e-3
    prompt_rate_factor: Amount | None = None
    warmup: Share = 0.1
    warmup_steps: Positive | None = None
    decay: Literal["linear", "inverse_sqrt"] = "linear"
    beta2: Annotated[float, Bounds(0, 0.99999)] = 0.95
    warmup_shape: Literal["linear", "log"] = "linear"
    weight_decay: Amount = 0.0
    clip_norm: Amount = 1.0
    label_smoothing: Share = 0.0
    log_every: Positive = 10
    checkpoint_every: Positive = 200
    valid_every: Positive = 1000
    valid_sentences: Positive | None = None
    valid_bleu: bool = True
    keep_best: Literal["bleu", "loss"] = "bleu"
    patience: Positive | None = None
    average: Positive = 1


@dataclass(frozen=True)
class DecodeConfig:
    """The settings of beam search."""

    beam: Positive = 4
    batch_size: Positive | None = None
    length_penalty: Amount = 1.0
    length_ratio: Amount | None = None
    length_margin: Annotated[int, Bounds(1, 100_000)] = 16
    prune: Amount | None = None
    shortlist: Positive | None = None
    int8_inputs: bool | None = None
    nbest: Candidates | None = None
    samples: Candidates | None = None
    temperature: Annotated[float, Bounds(0.01)] | None = None
    mbr: bool | None = None
    raw: bool | None = None

    def __post_init__(self) -> None:
        if self.nbest and self.samples:
            raise DemptError("Candidates come from nbest or from samples. Give only one of them.")
        if self.temperature and not self.samples and (self.nbest or not self.mbr):
            raise DemptError("temperature is for sampling. Give samples too, or leave it out.")

    @property
    def candidates(self) -> int | None:
        """How many candidates each sentence gets, if any are asked for."""
        return self.nbest or self.samples or (MBR_SAMPLES if self.mbr else None)

    @property
    def retries(self) -> bool:
        """Whether a translation that fails a check is searched again."""
        return not self.raw and not self.candidates

    def resolved(self) -> "DecodeConfig":
        """Widens the beam to hold the candidates, and lets none of them be pruned."""
        if not (count := self.candidates):
            return self
        if self.nbest:
            return replace(self, beam=max(self.beam, count), prune=None)
        temperature = self.temperature or (MBR_TEMPERATURE if self.mbr else 1.0)
        return replace(self, beam=count, samples=count, temperature=temperature, prune=None)


@dataclass(frozen=True)
class MeshConfig:
    """The number of devices along each axis of the mesh; -1 leaves it to be worked out."""

    data: int = -1
    fsdp: int = 1
    tensor: int = 1

    def __post_init__(self) -> None:
        for axis, size in vars(self).items():
            if size < 1 and size != -1:
                raise DemptError(f"mesh.{axis} is {size}; it must be at least 1, or -1.")


@dataclass(frozen=True)
class Options:
    """Settings that may change each time a model runs. `None` keeps the value from training."""

    source_lang: str | None = None
    target_lang: str | None = None
    context: Literal["none", "source", "target", "random"] | None = None
    context_tokens: Count | None = None
    context_sentences: Count | None = None
    context_policy: Policy | None = None
    lambda_context: Share | None = None
    lambda_source: Share | None = None
    seed: Seed | None = None


@dataclass(frozen=True, kw_only=True)
class SystemConfig:
    """The keys that define a system, which a config and a model folder both have."""

    system: str = "dempt"
    seed: Seed = 0
    context: ContextConfig = ContextConfig()
    prompt: PromptConfig = PromptConfig()
    heads: HeadsConfig = HeadsConfig()
    lora: LoraConfig = LoraConfig()
    transformer: TransformerConfig = TransformerConfig()
    #: The keys of another package's system, which checks them.
    custom: dict[str, Any] = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        if self.system not in BUILT_IN:
            find_registered(self.system)


@dataclass(frozen=True)
class Config(SystemConfig):
    """All the settings of a training run."""

    backbone: BackboneConfig = BackboneConfig()
    data: DataConfig = field(default_factory=DataConfig)
    train: TrainConfig = TrainConfig()
    decode: DecodeConfig = DecodeConfig()
    mesh: MeshConfig = MeshConfig()

    def resolved(self) -> "Config":
        """Fills in the keys whose default follows `prompt.init`."""
        from_text = self.prompt.init == "text"
        heads, train = self.heads, self.train
        if heads.residual is None:
            heads = replace(heads, residual=from_text)
        if train.prompt_rate_factor is None:
            train = replace(train, prompt_rate_factor=10.0 if from_text else 1.0)
        return replace(self, heads=heads, train=train)
