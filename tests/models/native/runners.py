"""Two ways to call the native kernels: through XLA, and through `driver.cc`."""

import os
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
import pytest

from dempt_jax.models.kernels.native.packed import Packed
from dempt_jax.models.kernels.native.packing import padded
from dempt_jax.models.kernels.native.sequence_attention import NativeAttention
from dempt_jax.models.kernels.native.step_attention import Stacks, attend_step
from dempt_jax.models.kernels.operands import AttentionPattern


class ThroughXla(NamedTuple):
    """Each array is the second of two layers, of which the first is zeros."""

    instructions: str

    def multiply(self, x, packing, shape, transposed=False, rounds=False, threads=None):
        arrays = *packing[:2], np.ones_like(packing.multiplier)
        packed = Packed(*map(_second_layer, arrays), shape, self.instructions, rounds)
        return np.asarray(packed.multiply(x, 1, transposed))

    def differentiate(self, query, key, value, visible, cotangent, threads=None):
        kernel, pattern = NativeAttention(self.instructions), AttentionPattern(visible, None, None)
        mixed, pull = jax.vjp(lambda *x: kernel(*x, pattern), query, key, value)
        return [*map(np.asarray, (mixed, *pull(cotangent)))]

    def attend(self, query, segments, threads=None):
        stacks = [Stacks(_second_layer(k), _second_layer(v), seen) for k, v, seen in segments]
        return np.asarray(attend_step(query, stacks, 1, self.instructions))


def _second_layer(array):
    return np.stack([np.zeros_like(array), array])


class ThroughDriver(NamedTuple):
    command: list

    def multiply(self, x, packing, shape, transposed=False, rounds=False, threads=3):
        bits = 32 * packing.words.shape[1] // padded(shape[0])
        request = x, len(x), *packing[:2], bits, *shape, transposed, rounds
        return self._run("product", request, threads).reshape(len(x), -1)[
            :, : shape[not transposed]
        ]

    def differentiate(self, query, key, value, visible, cotangent, threads=3):
        request = query, key, value, visible, *query.shape, *key.shape[1:3], cotangent
        by_query, by_key = np.split(self._run("sequences", request, threads), [2 * query.size])
        shared = by_key.reshape(2, *key.shape[:2], -1, *key.shape[2:]).sum(3)
        return [*by_query.reshape(2, *query.shape), *shared]

    def attend(self, query, segments, threads=3):
        grouped = query.reshape(*query.shape[:2], segments[0][0].shape[1], -1, query.shape[3])
        request = [grouped, *grouped.shape, len(segments)]
        for key, value, visible in segments:
            request += [key, value, 8 * key.itemsize, len(key), key.shape[3]]
            request += [visible, *visible.shape[:2]]
        return self._run("step", request, threads).reshape(query.shape)

    def _run(self, kernel, request, threads):
        def encoded(x):
            is_array = isinstance(x, np.ndarray)
            return encoded(x.nbytes) + x.tobytes() if is_array else np.int64(x).tobytes()

        command, sent = [*self.command, str(threads), kernel], b"".join(map(encoded, request))
        return np.frombuffer(subprocess.check_output(command, input=sent), np.float32)


def built_driver(folder, compiler, *options):
    """Builds the driver, with any warning an error, and returns its path."""
    for program in ("cmake", compiler):
        require(program)
    configure = ["cmake", "-S", Path(__file__).parent, "-B", folder, *options]
    subprocess.run([*configure, f"-DCMAKE_CXX_COMPILER={compiler}"], check=True)
    subprocess.run(["cmake", "--build", folder, "--parallel", "2"], check=True)
    return folder / "driver"


def require(program):
    if not shutil.which(program):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"there is no {program}")
