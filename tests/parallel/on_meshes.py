"""A program for `test_sharded.py`: trains, decodes and scores on each mesh, and prints JSON."""

import json
import os
import signal
import sys
from pathlib import Path
from unittest import mock

import jax
import numpy as np

from dempt_jax import Translator, read_documents
from dempt_jax.config.schema import MeshConfig
from dempt_jax.decoding.scheduler import Scheduler
from dempt_jax.models.llm.loading import find_backbone, load_backbone
from dempt_jax.parallel.devices import bytes_on_a_device
from dempt_jax.parallel.mesh import make_mesh
from dempt_jax.training import loop
from dempt_jax.training.config import load_config

keys, folder = json.loads(sys.argv[1]), Path(sys.argv[2])
sides = [read_documents(keys[f"data.train.{side}"]) for side in ("source", "target")]
after_step, advance = loop._Trainer.after_step, Scheduler._run


def sizes_of(name):
    return dict(zip(("data", "fsdp", "tensor"), map(int, name.split("x")), strict=True))


def share(tree):
    return bytes_on_a_device(tree) / (sum(x.nbytes for x in jax.tree.leaves(tree)) or 1)


def train(name, workdir, stop=None):
    shares = {}

    def watched(trainer, state, step, metrics):
        shares["backbone"] = share(trainer.run.base.network)
        shares["adapter"], shares["optimizer"] = share(state.variables), share(state.optimizer)
        if step == stop:
            os.kill(os.getpid(), signal.SIGTERM)
        after_step(trainer, state, step, metrics)

    with mock.patch.object(loop._Trainer, "after_step", watched):
        loop.train(
            load_config("base", keys | {f"mesh.{k}": n for k, n in sizes_of(name).items()}), workdir
        )
    lines = (workdir / "metrics.jsonl").read_text().splitlines()
    return {"losses": [json.loads(line)["loss"] for line in lines], "shares": shares}


def on_mesh(name):
    result = train(name, folder / name)

    def watched(scheduler, endings):
        result["shares"]["cache"] = share(scheduler._state.state.cache.kv)
        return advance(scheduler, endings)

    translator = Translator.load(folder / name, mesh=sizes_of(name))
    with mock.patch.object(Scheduler, "_run", watched):
        translations = [d.sentences for d in translator.translate(sides[0], batch_size=4)]
    scores = [score.logprob / score.tokens for score in translator.score(*sides)]
    return result | {"translations": translations, "scores": scores}


results = {name: on_mesh(name) for name in sys.argv[3:]}
results["stopped"] = train(sys.argv[-2], folder / "moved", stop=1)
results["moved"] = train(sys.argv[-1], folder / "moved")
snapshot = find_backbone(str(folder / "backbone"))
os.environ["DEMPT_KERNELS"] = "xla"  # So that neither is packed.
meshes = None, make_mesh(MeshConfig(2, 2, 2))
int8 = [load_backbone(snapshot, "int8", mesh)[0].weights for mesh in meshes]
results["int8"] = jax.tree.all(jax.tree.map(np.array_equal, *int8))
print(json.dumps(results))
