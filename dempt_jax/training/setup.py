"""Gets a run ready, doing the cheap checks before the long work."""

import contextlib
import logging
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from pathlib import Path

import jax
import numpy as np
import optax

from dempt_jax.config.schema import Config, SystemConfig
from dempt_jax.config.settings import (
    BackboneIdentity,
    Settings,
    TextSettings,
)
from dempt_jax.corpus.batch import Batch
from dempt_jax.corpus.examples import Examples
from dempt_jax.corpus.framing import Framing
from dempt_jax.errors import DemptError
from dempt_jax.inference.model import Model
from dempt_jax.inference.rows import costs_of
from dempt_jax.parallel import hosts
from dempt_jax.parallel.axes import adapter_shardings
from dempt_jax.parallel.devices import device_of, is_out_of_memory
from dempt_jax.parallel.mesh import describe, make_mesh
from dempt_jax.parallel.transfer import place
from dempt_jax.systems import SYSTEMS
from dempt_jax.systems.interface import Start
from dempt_jax.training import languages
from dempt_jax.training import workdir as workdirs
from dempt_jax.training.batches import Batches
from dempt_jax.training.data import Corpus, read_corpora
from dempt_jax.training.earlier import Earlier
from dempt_jax.training.foundations import Foundation, find_foundation
from dempt_jax.training.layout import Layout, lay_out
from dempt_jax.training.optimizer import make_optimizer
from dempt_jax.training.step import TrainState, first_state, fold
from dempt_jax.training.validation import Validation

log = logging.getLogger(__name__)

_fold = jax.jit(fold, static_argnums=0)


@dataclass(frozen=True)
class Run:
    """What stays fixed through training. `base` is the model without an adapter."""

    config: Config
    base: Model
    batches: Batches
    layout: Layout
    optimizer: optax.GradientTransformation
    validation: Validation | None

    def batch(self, step: int) -> Batch:
        noise = np.random.default_rng([self.config.seed, step, 2]).integers(1 << 32)
        return self.layout.arrays(self.batches.rows_of(step), int(noise))

    def model(self, state: TrainState) -> Model:
        adapter = _fold(self.base.system, self.base.backbone, state.variables)
        return replace(self.base, adapter=adapter)


@contextlib.contextmanager
def advising(layout: Layout) -> Iterator[None]:
    """Turns a lack of memory into the advice that `plan` gives."""
    try:
        yield
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        raise DemptError(
            f"A device ran out of memory. {layout.advice()} `dempt plan` shows the effect of each."
        ) from error


def set_up(config: Config, workdir: Path) -> tuple[Run, TrainState]:
    """The run of a settled config, and its state before the first step."""
    with hosts.agreeing():
        run, start, digests = _load(config, workdir)
    workdirs.record(workdir, config, digests)

    model, batches = run.base, run.batches
    with advising(run.layout):
        start = Start(
            start.instruction, place(start.adapter, adapter_shardings(model.mesh, start.adapter))
        )
        first = first_state(model.system, run.optimizer, model.backbone, config.seed, start)
        state = jax.block_until_ready(first(model.backbone, start))

    filled = batches.rows.tokens / (len(batches.rows) * sum(batches.shape))
    log.info(
        f"{batches.pairs:,} pairs in {len(batches.rows):,} rows of "
        f"{' + '.join(map(str, batches.shape))} slots, {filled:.0%} full; "
        f"{batches.per_epoch:,} steps an epoch. "
        f"{optax.tree.size(state.variables['params']):,} trainable parameters, "
        f"{optax.tree.size(model.backbone.weights):,} frozen; "
        f"{model.mesh.size} {jax.default_backend()} device(s) as {describe(model.mesh.shape)}."
    )
    return run, state


def _load(config: Config, workdir: Path) -> tuple[Run, Start, dict[str, str]]:
    """The part that each host does alone."""
    corpora = read_corpora(config.data)
    digests = {key: digest for corpus in corpora for key, digest in corpus.digests().items()}
    earlier = Earlier.read(config.train.init_from) if config.train.init_from else None
    if earlier:
        digests["train.init_from"] = earlier.digest
    workdirs.check(workdir, config, digests)

    foundation = find_foundation(config, corpora, earlier)
    architecture, tokenizer = foundation.architecture, foundation.tokenizer
    make_mesh(config.mesh, architecture.dimensions)  # Refuses bad sizes before the data is packed.
    for corpus in corpora:
        corpus.train.source.text.report()
        corpus.train.target.text.report()
    recorded, config = config, _fitted(config, foundation, corpora)
    system, framings = SYSTEMS[config.system], _framings(config, foundation, corpora, earlier)
    readings, for_training = (
        [system.reading(config, f, t) for f in framings] for t in (False, True)
    )
    examples = [
        corpus.train.examples(tokenizer, reading, config.data.max_tokens, corpus.sentences)
        for corpus, reading in zip(corpora, for_training, strict=True)
    ]
    batches = Batches(examples, config, costs_of(architecture))
    if len(corpora) > 1:
        rounds = (f"{c.name} {n:.2f} times" for c, n in zip(corpora, batches.rounds, strict=True))
        log.info(f"An epoch goes through {', '.join(rounds)}.")
    validation = Validation.of(corpora, readings, tokenizer, config)
    if not validation:
        log.warning("There is no validation set (data.valid), so the latest model is kept.")

    rows = batches.rows_per_step
    mesh = make_mesh(config.mesh, architecture.dimensions, rows)
    layout = lay_out(config, architecture, mesh, device_of(mesh), batches.shape, rows)
    with advising(layout):
        backbone, identity = foundation.load(mesh)
    backbone = backbone.configured(remat=layout.backbone.decoder.remat)
    if identity.fingerprint:
        digests["backbone.name"] = f"weights {identity.fingerprint[:12]}"
    else:
        digests["backbone.name"] = f"none, with vocabulary {tokenizer.digest[:12]}"
    workdirs.check(workdir, recorded, digests)

    settings = _settings(config, identity, corpora, examples)
    start = earlier.start(identity, backbone) if earlier else foundation.start(settings, examples)
    base = Model(settings, backbone, None, tokenizer, mesh)
    optimizer = make_optimizer(config, batches.steps)
    return Run(config, base, batches, layout, optimizer, validation), start, digests


def _fitted(config: Config, foundation: Foundation, corpora: list[Corpus]) -> Config:
    """With the numbers that only the backbone and the text can tell."""
    if config.context.shift == "corpus":
        sources = [corpus.train.source.tokenised(foundation.tokenizer) for corpus in corpora]
        config = replace(
            config, context=replace(config.context, shift=languages.mean_sentence(sources))
        )
    if not (shape := foundation.architecture.transformer):
        return config
    data = config.data
    if shape.positions == "learned":  # Four of them may go to cues.
        data = replace(data, max_tokens=min(data.max_tokens, shape.max_positions - 4))
    return replace(config, data=data, transformer=shape.trained_as(config.transformer))


def _framings(
    config: Config, foundation: Foundation, corpora: list[Corpus], earlier: Earlier | None
) -> list[Framing]:
    """The target languages of an `earlier` model count too, so that it keeps its cues."""
    known = {pair.target_lang for pair in earlier.settings.pairs} if earlier else set()
    several = len(known | {corpus.languages[1] for corpus in corpora}) > 1
    plain = (foundation.framing(*corpus.languages, several) for corpus in corpora)
    return [SYSTEMS[config.system].frame(f, config, foundation.tokenizer) for f in plain]


def _settings(
    config: Config, backbone: BackboneIdentity, corpora: list[Corpus], examples: list[Examples]
) -> Settings:
    by_pair: dict[languages.Languages, list[Examples]] = {}
    for corpus, own in zip(corpora, examples, strict=True):
        by_pair.setdefault(corpus.languages, []).append(own)
    first, *others = (languages.describe_pair(*item, config) for item in by_pair.items())
    sections = {field.name: getattr(config, field.name) for field in fields(SystemConfig)}
    return Settings(
        *(backbone, first.source_lang, first.target_lang),
        TextSettings(config.data.max_tokens, first.framing),
        replace(config.decode, length_ratio=first.length_ratio),
        tuple(others),
        **sections,
    )
