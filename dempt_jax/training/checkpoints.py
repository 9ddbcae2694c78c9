"""Orbax checkpoints of the training state."""

import contextlib
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import orbax.checkpoint as ocp

from dempt_jax.errors import DemptError, first_line
from dempt_jax.files import in_bucket
from dempt_jax.training.step import TrainState


class Checkpoints:
    """The last two checkpoints. Each is written in the background, and is whole or absent."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        options = ocp.CheckpointManagerOptions(max_to_keep=2, cleanup_tmp_directories=True)
        place = folder if in_bucket(folder) else folder.resolve()
        self._manager = ocp.CheckpointManager(place, options=options)
        self._latest = self._manager.latest_step()

    def restore(self, like: TrainState) -> tuple[int, TrainState, dict[str, Any]] | None:
        """Returns the latest step, its state sharded as `like` is, and its record, or `None`."""
        step = self._latest
        if step is None:
            return None
        abstract = jax.tree.map(ocp.utils.to_shape_dtype_struct, like)
        state = ocp.args.StandardRestore(abstract)
        parts = ocp.args.Composite(state=state, record=ocp.args.JsonRestore())
        try:
            restored = self._manager.restore(step, args=parts)
        except Exception as error:  # Orbax and TensorStore raise many kinds.
            raise DemptError(
                f"Cannot read the checkpoint {self._folder / str(step)} ({_reason(error)}). "
                "Move it away to resume from the one before."
            ) from error
        return step, restored.state, restored.record

    def save(self, step: int, state: TrainState, record: dict[str, Any]) -> None:
        """Starts to save the state and a JSON `record`, unless the step has its checkpoint."""
        if step == self._latest:
            return
        self._latest = step
        arrays = ocp.args.StandardSave(state)
        parts = ocp.args.Composite(state=arrays, record=ocp.args.JsonSave(record))
        with self._writing():
            self._manager.save(step, args=parts, force=True)

    def close(self) -> None:
        with self._writing():
            self._manager.close()

    def wait(self) -> None:
        """Waits for a save that is under way."""
        with self._writing():
            self._manager.wait_until_finished()

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError) as error:  # TensorStore reports a full disk as a ValueError.
            # Orbax drops its other writes, and Python would warn of them after our message.
            warnings.filterwarnings("ignore", "coroutine .* was never awaited", RuntimeWarning)
            raise DemptError(
                f"Cannot write a checkpoint in {self._folder} ({_reason(error)}). The last whole "
                "one stays: make room, and run the same command to resume."
            ) from error


def _reason(error: Exception) -> str:
    text = first_line(error)
    return text.partition(" [source locations")[0].partition(" [tensorstore_spec")[0]
