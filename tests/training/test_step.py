import functools

import jax
import numpy as np
import optax
import pytest

from dempt_jax.config.schema import TrainConfig
from dempt_jax.data.batch import placements, used_slots
from dempt_jax.data.packing import Shape
from dempt_jax.data.shapes import first_fit
from dempt_jax.parallel.transfer import place_rows
from dempt_jax.training.config import load_config
from dempt_jax.training.optimizer import make_schedule
from dempt_jax.training.setup import set_up
from dempt_jax.training.step import loss_and_gradients, make_train_step


def test_steps_compile_once_and_move_all_but_the_backbone(keys, tmp_path):
    run, state = set_up(load_config("base", keys), tmp_path)
    model, traces = run.base, []

    def update(*arguments):
        traces.append(1)
        return run.optimizer.update(*arguments)

    counting = optax.GradientTransformation(run.optimizer.init, update)
    step = make_train_step(model.system, counting, run.config, model.mesh, state)
    weights, params = jax.tree.map(np.array, (model.network.weights, state.variables["params"]))
    for number in range(1, run.batches.steps + 1):
        batch, _ = run.batch(number)
        with jax.transfer_guard("disallow"):
            state, _ = step(state, model.network, batch)
    assert len(traces) == step._cache_size() == 1
    assert jax.tree.all(jax.tree.map(np.array_equal, weights, model.network.weights))
    assert not any(jax.tree.leaves(jax.tree.map(np.array_equal, params, state.variables["params"])))


def test_accumulation_and_remat_change_no_gradient(keys, tmp_path):
    results = []
    for accumulation, remat in ((1, "none"), (3, "full"), (1, "products"), (2, "auto")):
        changes = {"train.accumulation": accumulation, "train.remat": remat}
        config = load_config("base", keys | changes | {"train.batch_tokens": 1000})
        run, state = set_up(config, tmp_path)
        batch, _ = run.batch(1)
        assert (len(batch.labels) > 1) == (accumulation > 1)
        compute = jax.jit(loss_and_gradients, static_argnums=0)
        results.append(compute(run.base.system, run.base.network, state.variables, batch))
    for result in results[1:]:
        jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, 1e-4, 1e-5), result, results[0])


def test_trimming_rows_changes_no_gradient(keys, tmp_path):
    run, state = set_up(load_config("base", keys | {"train.batch_tokens": 1000}), tmp_path)
    rows, full = [[row[0][:n]] for row in run.batches.rows[:1] for n in (1, 9)], run.batches.shape
    rows += run.batches.rows[:1]
    narrow = Shape(*np.maximum(used_slots(rows[:1]), 1).tolist())
    assert first_fit(used_slots(rows[-1:]), [narrow, full]) == full  # Both shapes are used.
    batch = place_rows(run.base.mesh, rows, full, len(rows), 1)
    arguments = run.base.network, state.variables, batch
    whole, trimmed = (
        jax.jit(functools.partial(loss_and_gradients, run.base.system, trims=trims))(*arguments)
        for trims in ([], [narrow, full])
    )
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, 1e-4, 1e-5), trimmed, whole)


def test_without_the_context_gradient_only_the_context_prompt_loses_its_own(keys, tmp_path):
    # In two layers, C's prompt reaches the loss only through the heads, which a text start mutes.
    keys, results = keys | {"prompt.init": "random"}, []
    for change in ({}, {"prompt.context_gradient": False}):
        run, state = set_up(
            load_config("base", keys | change | {"train.batch_tokens": 1000}), tmp_path
        )
        compute = jax.jit(loss_and_gradients, static_argnums=0)
        loss, to = compute(run.base.system, run.base.network, state.variables, run.batch(1)[0])
        results.append((loss, np.asarray(to["prompts"]["prompts"])))
    (loss, exact), (same_loss, cheap) = results
    assert np.isclose(same_loss, loss) and exact[0].any() and not cheap[0].any()
    np.testing.assert_allclose(cheap[1:], exact[1:], 1e-4, 1e-6)


def test_merged_phases_without_the_context_gradient_still_train_their_prompt(keys, tmp_path):
    keys = keys | {"prompt.init": "random", "context.merged": True, "train.batch_tokens": 1000}
    results = []
    for change in ({}, {"prompt.context_gradient": False}):
        run, state = set_up(load_config("base", keys | change), tmp_path)
        compute = jax.jit(loss_and_gradients, static_argnums=0)
        _, to = compute(run.base.system, run.base.network, state.variables, run.batch(1)[0])
        results.append(np.asarray(to["prompts"]["prompts"]))
    (exact, of_target), (cheap, same_of_target) = results
    assert cheap.any() and not np.allclose(cheap, exact, 1e-4, 1e-6)
    np.testing.assert_allclose(same_of_target, of_target, 1e-4, 1e-6)


@pytest.mark.parametrize("init", ["random", "text"])
def test_each_epoch_has_every_pair_once_with_its_end_token(keys, tmp_path, init):
    run, _ = set_up(
        load_config("base", keys | {"prompt.init": init, "train.batch_tokens": 64}), tmp_path
    )
    batches, end = run.batches, run.base.settings.text.framing.target_end
    orders = []
    for first in range(1, batches.steps, batches.per_epoch):
        rows = [row for s in range(first, first + batches.per_epoch) for row in batches.rows_of(s)]
        orders.append(tuple((e.document, e.sentence) for r in rows for e, *_ in placements(r)))
        assert len(orders[-1]) == len(set(orders[-1])) == 10
        arrays = [jax.device_get(run.layout.arrays([row])) for row in rows]
        assert sum((a.labels[a.target.segments > 0] == end).sum() for a in arrays) == 10
    assert len(orders) == 3 and len(set(orders)) > 1


@pytest.mark.parametrize("shape", ["linear", "log"])
def test_the_rate_peaks_when_the_warm_up_ends(shape):
    rates = make_schedule(TrainConfig(learning_rate=2.0, warmup_shape=shape), 100)(np.arange(100))
    assert rates.argmax() == 9 and rates.max() == pytest.approx(2.0) and rates.min() > 0
    np.testing.assert_allclose(np.diff(rates[9:], 2), 0, atol=1e-6)
    assert (np.diff(rates[:10], 2) < -1e-3).all() == (shape == "log")
