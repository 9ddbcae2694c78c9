"""The mean of the models around the best one."""

from pathlib import Path

import jax
from flax.traverse_util import flatten_dict

from dempt_jax.artifacts.folder import read_tensors, write_tensors
from dempt_jax.artifacts.model import Model
from dempt_jax.models.source import Tree
from dempt_jax.parallel import hosts
from dempt_jax.parallel.transfer import fetch


class ValidatedModels:
    """The validated models that may yet be among the `count` nearest to the best."""

    def __init__(self, folder: Path, count: int) -> None:
        self._folder, self._count = folder, count

    def add(self, model: Model, step: int, best: int) -> None:
        """Every host must call it."""
        adapter = fetch(model.mesh, model.adapter)
        with hosts.failing_together():
            if hosts.is_leader():
                self._folder.mkdir(exist_ok=True)
                write_tensors(self._path(step), flatten_dict(adapter, sep="."))
                # Later ones are from before a stop, and are still needed when the run gets there.
                earlier = [s for s in self._steps() if s <= step]
                for old in {*earlier[: -self._count]} - {*self.around(best)}:
                    self._path(old).unlink()

    def around(self, best: int) -> list[int]:
        steps = self._steps()
        middle = sum(step < best for step in steps)
        first = max(min(middle - self._count // 2, len(steps) - self._count), 0)
        return steps[first : first + self._count]

    def mean(
        self,
        steps: list[int],
    ) -> Tree:
        total = None
        for step in steps:
            share = jax.tree.map(lambda x: x / len(steps), read_tensors(self._path(step)))
            total = share if total is None else jax.tree.map(lambda a, b: a + b, total, share)
        return total

    def _path(self, step: int) -> Path:
        return self._folder / f"{step}.safetensors"

    def _steps(self) -> list[int]:
        return sorted(int(p.stem) for p in self._folder.glob("*.safetensors") if p.stem.isdigit())
