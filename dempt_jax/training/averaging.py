"""Checkpoint averaging: the mean of the validated models around the best one."""

import functools
from pathlib import Path

import jax
import numpy as np
from flax.traverse_util import flatten_dict

from dempt_jax.artifacts.folder import read_tensors, tensor_bytes
from dempt_jax.artifacts.model import Model
from dempt_jax.files import write_whole
from dempt_jax.models.source import Tree
from dempt_jax.parallel import hosts
from dempt_jax.parallel.transfer import fetch


class ValidatedModels:
    """The validated models that may yet be among the `count` nearest to the best."""

    def __init__(self, folder: Path, count: int) -> None:
        self._folder, self._count = folder, count

    def add(self, model: Model, step: int, best: int) -> None:
        """Saves the model, and deletes those that cannot be needed. Every host must call it."""
        adapter = fetch(model.adapter)
        with hosts.failing_together():
            if hosts.is_leader():
                self._folder.mkdir(exist_ok=True)
                write_whole(self._path(step), tensor_bytes(flatten_dict(adapter, sep=".")))
                # Files of later steps are from before an interruption, and will be needed again.
                earlier = [s for s in self._steps() if s <= step]
                for old in {*earlier[: -self._count]} - {*self.around(best)}:
                    self._path(old).unlink()

    def around(self, best: int) -> list[int]:
        """Returns the `count` saved steps that are centred on the `best` one."""
        steps = self._steps()
        middle = sum(step < best for step in steps)
        first = max(min(middle - self._count // 2, len(steps) - self._count), 0)
        return steps[first : first + self._count]

    def mean(
        self,
        steps: list[int],
    ) -> Tree:
        models = (read_tensors(self._path(step)) for step in steps)
        shares = (jax.tree.map(lambda x: x / len(steps), model) for model in models)
        return functools.reduce(lambda a, b: jax.tree.map(np.add, a, b), shares)

    def _path(self, step: int) -> Path:
        return self._folder / f"{step}.safetensors"

    def _steps(self) -> list[int]:
        return sorted(int(p.stem) for p in self._folder.glob("*.safetensors") if p.stem.isdigit())
