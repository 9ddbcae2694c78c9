"""The training loop."""

import contextlib
import math
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import jax
import optax

from dempt_jax.artifacts.folder import read_tensors, save_model
from dempt_jax.artifacts.model import Model
from dempt_jax.config.schema import Config, TrainConfig
from dempt_jax.evaluation.context_gain import ContextGain
from dempt_jax.files import write_whole
from dempt_jax.parallel import hosts
from dempt_jax.reporting import log, progress_bar
from dempt_jax.systems import SYSTEMS
from dempt_jax.systems.rules import resolve_for_training
from dempt_jax.training import preemption
from dempt_jax.training import workdir as workdirs
from dempt_jax.training.averaging import ValidatedModels
from dempt_jax.training.checkpoints import Checkpoints
from dempt_jax.training.metrics_log import MetricsLog
from dempt_jax.training.optimizer import make_schedule
from dempt_jax.training.setup import Run, set_up
from dempt_jax.training.step import TrainState, make_train_step
from dempt_jax.training.validation import describe_scores

_norm = jax.jit(optax.tree.norm)


@dataclass
class BestModel:
    """The model in the work folder: its step, its validation scores, and a few translations."""

    step: int | None = None
    scores: dict[str, float] = field(default_factory=dict)
    samples: list[list[str]] = field(default_factory=list)


class Trained(NamedTuple):
    """The result of a run. Only the call that finishes it tests the context."""

    best: BestModel
    context_gain: ContextGain | None


def train(config: Config, workdir: Path) -> Trained | None:
    """Trains, or resumes, until the last step. After SIGTERM it saves, and returns `None`."""
    config = resolve_for_training(config)  # Bad keys are refused before any folder is made.
    first, config = SYSTEMS[config.system].stages(config)
    with workdirs.lock(workdir):
        if first:
            earlier = workdir / "sentences"
            if not earlier.exists():  # Any results in the work folder belong to another run.
                workdirs.check(workdir, config, {})
            log.info(f"The first stage is in {earlier}.")
            with workdirs.lock(earlier):
                if _train(first, earlier) is None:
                    return None
            config = replace(config, train=replace(config.train, init_from=str(earlier)))
        return _train(config, workdir)


def _train(config: Config, workdir: Path) -> Trained | None:
    """Runs one stage of training in a folder that is locked."""
    with contextlib.ExitStack() as stack:
        run, state = set_up(config, workdir)
        check = stack.enter_context(preemption.watch())
        stack.enter_context(run.layout.explain_out_of_memory())
        checkpoints = stack.enter_context(contextlib.closing(Checkpoints(workdir / "checkpoints")))
        done, state, record = checkpoints.restore(state) or (0, state, {})
        if done:
            log.info(f"Resuming after step {done} of {run.batches.steps}.")
        if hosts.is_leader() and done < run.batches.steps and (workdir / "finished").exists():
            (workdir / "finished").unlink()  # It is stale: the checkpoints were deleted.
        finished = hosts.on_any_host(hosts.is_leader() and (workdir / "finished").exists())
        unvalidated = record.pop("unvalidated", None)
        metrics_log = MetricsLog(workdir, done - bool(unvalidated)) if hosts.is_leader() else None
        folder = workdir / "model"
        trainer = _Trainer(run, folder, checkpoints, metrics_log, BestModel(**record), check)
        try:
            if not done and run.validation.sets:  # No worse model than the start is then kept.
                trainer.validate(state, 0)
            if unvalidated:
                trainer.after_step(state, done, unvalidated)
            state, done = trainer.advance(state, done)
            # A run of no steps has no model yet, and a finished one may have lost its folder.
            if hosts.on_any_host(hosts.is_leader() and not (folder / "model.json").exists()):
                trainer.best = BestModel()
                trainer.validate(state, done)
            trainer.average(state)
            gain = None if finished else trainer.context_gain()
        except preemption.Preempted:
            checkpoints.wait()
            log.info("Stopped by SIGTERM, with all steps saved. The same command again resumes.")
            return None
        checkpoints.wait()
        if hosts.is_leader():
            write_whole(workdir / "finished", b"")
        return Trained(trainer.best, gain)


@dataclass
class _Trainer:
    """Runs the steps, and validates, logs and saves between them."""

    run: Run
    model_folder: Path
    checkpoints: Checkpoints
    #: Only the leader has one.
    metrics_log: MetricsLog | None
    best: BestModel
    check_preemption: Callable[[], None]

    @property
    def config(self) -> TrainConfig:
        return self.run.config.train

    def advance(self, state: TrainState, done: int) -> tuple[TrainState, int]:
        """Trains from step `done` to the end, and returns the last state and its step."""
        run, model, batches = self.run, self.run.base, self.run.batches
        train_step = make_train_step(
            model.system, run.optimizer, run.config, model.mesh, state, run.trims()
        )
        with progress_bar("Training", batches.steps, done) as bar:
            for step in range(done + 1, batches.steps + 1):
                if self._out_of_patience(step - 1):
                    log.info(f"Stopping early: no model since step {self.best.step} was better.")
                    return state, step - 1
                started = time.perf_counter()
                batch, tokens = run.batch(step)
                state, results = train_step(state, model.network, batch)
                metrics = {name: float(x) for name, x in jax.device_get(results).items()}
                _check_finite(metrics, step)
                rate = tokens / (time.perf_counter() - started)
                bar(1, f"loss {metrics['loss']:.3f}  {rate:,.0f} tokens/s")
                self.after_step(state, step, metrics | {"tokens_per_second": round(rate, 1)})
        return state, batches.steps

    def _out_of_patience(self, step: int) -> bool:
        patience, every = self.config.patience, self.config.valid_every
        if not patience or not self.best.scores or self.best.step is None:
            return False
        return step % every == 0 and step - self.best.step >= patience * every

    def after_step(self, state: TrainState, step: int, metrics: dict[str, float]) -> None:
        """Validates, logs and saves, as far as they are due after this step."""
        config, batches = self.config, self.run.batches
        last = step == batches.steps
        saving = last or step % config.checkpoint_every == 0
        validating = last or step % config.valid_every == 0
        try:
            if validating or (saving and not self.run.validation.sets):
                metrics = metrics | self.validate(state, step)
        except preemption.Preempted:  # There may be no time left, so the next start validates.
            self._save(state, step, unvalidated=metrics)
            raise
        if self.metrics_log and (validating or step % config.log_every == 0):
            rate = float(make_schedule(config, batches.steps)(step - 1))
            epoch = step / batches.per_epoch
            self.metrics_log.write(step, metrics | {"learning_rate": rate, "epoch": epoch})
        if saving or self._out_of_patience(step):
            self._save(state, step)
        try:
            if not last:
                self.check_preemption()
        except preemption.Preempted:
            self._save(state, step)
            raise

    def validate(self, state: TrainState, step: int) -> dict[str, float]:
        """Scores the model, and keeps it if it is the best so far."""
        _check_weights(state, step)
        model = self.run.model(state)
        scores, samples = self.run.validation.run(model, self.check_preemption)
        _check_finite(scores, step)
        if scores:
            log.info(f"Step {step}: {describe_scores(scores)}.")
        if not self.best.scores or self._merit(scores) > self._merit(self.best.scores):
            self._save_model(model, state, {"step": step, **scores})
            self.best = BestModel(step, scores, samples)
        if self.config.average > 1 and step:
            self._candidates.add(model, step, self.best.step or 0)
        return scores

    @property
    def _candidates(self) -> ValidatedModels:
        return ValidatedModels(self.model_folder.parent / "candidates", self.config.average)

    def average(self, state: TrainState) -> None:
        """Replaces the best model by the mean of those around it."""
        if self.config.average == 1 or not self.best.step:
            return
        if len(steps := self._candidates.around(self.best.step)) < 2:
            return
        model = replace(self.run.base, adapter=self.run.base.place(self._candidates.mean(steps)))
        scores, samples = self.run.validation.run(model, self.check_preemption)
        log.info(f"The model is the mean of those of steps {', '.join(map(str, steps))}.")
        self._save_model(model, state, {"step": self.best.step, "averaged": steps, **scores})
        self.best = BestModel(self.best.step, scores, samples)

    def context_gain(self) -> ContextGain | None:
        """Tests whether context helps the model that was kept."""
        hosts.on_any_host(False)  # Every host waits until the leader has written it.
        base, adapter = self.run.base, read_tensors(self.model_folder / "model.safetensors")
        model = replace(base, adapter=base.place(adapter))
        return self.run.validation.context_gain(model, self.check_preemption)

    def _save_model(self, model: Model, state: TrainState, record: dict[str, object]) -> None:
        trainable, frozen = state.count_parameters(model.network)
        sizes = {"trainable_parameters": trainable, "frozen_parameters": frozen}
        save_model(model, self.model_folder, record | sizes)

    def _merit(self, scores: dict[str, float]) -> tuple[float, float]:
        bleu = scores.get("valid_bleu", 0.0) if self.config.keep_best == "bleu" else 0.0
        return bleu, -scores["valid_loss"]

    def _save(self, state: TrainState, step: int, **more: object) -> None:
        _check_weights(state, step)
        if self.metrics_log:
            self.metrics_log.flush()
        self.checkpoints.save(step, state, asdict(self.best) | more)


def _check_weights(state: TrainState, step: int) -> None:
    # A finite loss shows only that the weights were finite before the update.
    _check_finite({"weights": float(_norm(state.variables))}, step)


def _check_finite(metrics: dict[str, float], step: int) -> None:
    for name, value in metrics.items():
        if not math.isfinite(value):
            raise hosts.SharedError(
                f"Training stopped at step {step}: the {name.replace('_', ' ')} became "
                f"{'NaN' if math.isnan(value) else 'infinite'}. Nothing of that step was saved, "
                "and earlier checkpoints stay. Try a lower train.learning_rate in a new --workdir."
            )
