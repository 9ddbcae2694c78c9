"""Gets a run ready, doing the cheap checks before the long work."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path

import jax
import numpy as np
import optax

from dempt_jax.artifacts.folder import SavedModel
from dempt_jax.artifacts.model import Model
from dempt_jax.artifacts.settings import PairSettings, Settings, TextSettings
from dempt_jax.config.schema import BackboneIdentity, Config, SystemConfig
from dempt_jax.data.batch import Batch
from dempt_jax.data.corpora import Corpus, read_corpora
from dempt_jax.data.examples import Examples
from dempt_jax.data.packing import Shape
from dempt_jax.files import as_path
from dempt_jax.models.shape import ModelShape
from dempt_jax.models.source import ModelSource, Start
from dempt_jax.parallel import hosts
from dempt_jax.parallel.mesh import describe, make_mesh
from dempt_jax.reporting import log
from dempt_jax.systems import SYSTEMS
from dempt_jax.text.framing import Framing
from dempt_jax.text.languages import Languages
from dempt_jax.text.tokenizer import Tokenizer
from dempt_jax.training import workdir as workdirs
from dempt_jax.training.batches import Batches
from dempt_jax.training.optimizer import make_optimizer
from dempt_jax.training.step import TrainState, first_state, fold
from dempt_jax.training.step_layout import StepLayout, choose_layout
from dempt_jax.training.validation import Validation

_fold = jax.jit(fold, static_argnums=0)


@dataclass(frozen=True)
class Run:
    """What stays fixed through training. `base` is the model without an adapter."""

    config: Config
    base: Model
    batches: Batches
    layout: StepLayout
    optimizer: optax.GradientTransformation
    validation: Validation

    def batch(self, step: int) -> tuple[Batch, int]:
        """Returns the step's arrays on the devices, and the number of real tokens in them."""
        rows = self.batches.rows_of(step)
        noise = np.random.default_rng([self.config.seed, step, 2]).integers(1 << 32)
        return self.layout.arrays(rows, int(noise)), rows.tokens

    def trims(self) -> list[Shape]:
        """Returns the narrower shapes that repay compiling, where each row runs alone on a CPU."""
        alone = self.layout.own_rows == self.layout.mesh.size == 1
        if not alone or jax.default_backend() != "cpu":
            return []
        return self.batches.trims(self.base.network.architecture)

    def model(self, state: TrainState) -> Model:
        adapter = _fold(self.base.system, self.base.network, state.variables)
        return replace(self.base, adapter=adapter)


def set_up(config: Config, workdir: Path) -> tuple[Run, TrainState]:
    """Prepares the run of a resolved config, and its state before the first step."""
    with hosts.failing_together():
        config = workdirs.with_recorded_prompt(workdir, config)
        run, start, digests = _load(config, workdir)
    workdirs.record(workdir, config, digests)

    model, batches = run.base, run.batches
    with run.layout.explain_out_of_memory():
        start = start._replace(adapter=start.adapter and model.place(start.adapter))
        first = first_state(model.system, run.optimizer, model.network, config.seed, start)
        state = jax.block_until_ready(first(model.network, start))

    trainable, frozen = state.count_parameters(model.network)
    filled = batches.rows.tokens / (len(batches.rows) * sum(batches.shape))
    log.info(
        f"{batches.example_count:,} examples in {len(batches.rows):,} rows of "
        f"{' + '.join(map(str, batches.shape))} slots, {filled:.0%} full; "
        f"{batches.per_epoch:,} steps an epoch. "
        f"{trainable:,} trainable parameters, {frozen:,} frozen; "
        f"{model.mesh.size} {jax.default_backend()} device(s) as {describe(model.mesh.shape)}."
    )
    return run, state


def fit_config(config: Config, architecture: ModelShape, mean_length: Callable[[], int]) -> Config:
    """Fills in the keys that depend on the model's shape and on the text's mean sentence length."""
    if config.context.shift == "corpus":
        config = replace(config, context=replace(config.context, shift=mean_length()))
    return architecture.fit(config)


def _load(config: Config, workdir: Path) -> tuple[Run, Start, dict[str, str]]:
    """Reads the data and the weights, which each host does alone. It also returns their digests."""
    corpora, definition = read_corpora(config.data), SYSTEMS[config.system]
    digests = {key: digest for corpus in corpora for key, digest in corpus.digests().items()}
    saved = SavedModel.read(as_path(config.train.init_from)) if config.train.init_from else None
    if saved:
        digests["train.init_from"] = workdirs.start_digest(saved)
    workdirs.check(workdir, config, digests)

    source = definition.source.for_training(config, corpora, saved.source if saved else None)
    architecture, tokenizer = source.architecture, source.tokenizer
    make_mesh(config.mesh, architecture.dimensions)  # Refuses bad sizes before the data is packed.
    for corpus in corpora:
        corpus.train.source.text.report()
        corpus.train.target.text.report()
    recorded = config
    config = fit_config(config, architecture, lambda: _mean_length(corpora, tokenizer))
    framings = _framings(config, source, corpora, saved)
    start = None if saved else source.few_shot_start(config, corpora, framings)
    if start and start.instruction is not None:
        config = replace(config, prompt=replace(config.prompt, length=len(start.instruction)))
    builders = [definition.example_builder(config, framing, training=True) for framing in framings]
    examples = [
        corpus.train.examples(tokenizer, builder, config.data.max_tokens, corpus.sentences)
        for corpus, builder in zip(corpora, builders, strict=True)
    ]
    batches = Batches(examples, config, architecture.row_costs)
    if len(corpora) > 1:
        rounds = (f"{c.name} {n:.2f} times" for c, n in zip(corpora, batches.rounds, strict=True))
        log.info(f"An epoch goes through {', '.join(rounds)}.")
    validation = Validation.of(corpora, framings, tokenizer, config)

    layout = choose_layout(config, architecture, None, batches.shape, batches.rows_per_step)
    with layout.explain_out_of_memory():
        network, identity = source.load(config.backbone.dtype, layout.mesh)
    if identity.fingerprint:
        digests["backbone.name"] = workdirs.weights_digest(identity.fingerprint)
    else:
        digests["backbone.name"] = f"none, with vocabulary {tokenizer.digest[:12]}"
    workdirs.check(workdir, recorded, digests)

    settings = _settings(config, identity, corpora, examples)
    if saved:
        saved.check(network, identity, "backbone.name, or change train.init_from")
    languages = [(pair.source_lang, pair.target_lang) for pair in settings.pairs]
    if start is None:
        start = Start(adapter=saved.adapter) if saved else source.start(config, languages, examples)
    base = Model(settings, source, network.configured(remat=layout.remat), None, layout.mesh)
    optimizer = make_optimizer(config, base.system, batches.steps)
    return Run(config, base, batches, layout, optimizer, validation), start, digests


def _mean_length(corpora: list[Corpus], tokenizer: Tokenizer) -> int:
    texts = (corpus.train.source.tokenised(tokenizer) for corpus in corpora)
    lengths = np.concatenate([np.diff(text.offsets) for text in texts])
    return math.ceil(lengths.sum() / np.count_nonzero(lengths))


def _framings(
    config: Config, source: ModelSource, corpora: list[Corpus], saved: SavedModel | None
) -> list[Framing]:
    """Makes each corpus's cues. A `saved` model's target languages count, so its cues stay."""
    known = {pair.target_lang for pair in saved.settings.pairs} if saved else set()
    several = len(known | {corpus.languages[1] for corpus in corpora}) > 1
    plain = (source.framing(config, corpus.languages, several) for corpus in corpora)
    return [SYSTEMS[config.system].frame(framing, config, source.tokenizer) for framing in plain]


def _settings(
    config: Config, backbone: BackboneIdentity, corpora: list[Corpus], examples: list[Examples]
) -> Settings:
    by_pair: dict[Languages, list[Examples]] = {}
    for corpus, own in zip(corpora, examples, strict=True):
        by_pair.setdefault(corpus.languages, []).append(own)
    first, *others = (_describe_pair(languages, own, config) for languages, own in by_pair.items())
    return Settings(
        backbone=backbone,
        source_lang=first.source_lang,
        target_lang=first.target_lang,
        text=TextSettings(config.data.max_tokens, first.framing),
        decode=replace(config.decode, length_ratio=first.length_ratio),
        other_pairs=tuple(others),
        **{field.name: getattr(config, field.name) for field in fields(SystemConfig)},
    )


def _describe_pair(
    languages: Languages, corpora: Sequence[Examples], config: Config
) -> PairSettings:
    """Unless it is set, the length ratio is 1.5 times that of the pair's `corpora`."""
    ratio = config.decode.length_ratio
    if ratio is None:
        source, target = sum(examples.lengths().sum(1) for examples in corpora).tolist()  # type: ignore
        ratio = round(1.5 * target / source, 2)
    return PairSettings(*languages, corpora[0].framing, ratio)
