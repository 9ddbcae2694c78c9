"""A program for `test_full_size.py`: compiles and lowers a recipe's step, and prints JSON."""

import json
import math
import re
import sys

from dempt_jax.models.kernels.choice import FUSED
from dempt_jax.parallel.kinds import KINDS
from dempt_jax.training.config import load_config
from dempt_jax.training.memory_plan import MemoryPlan
from tests.support.lowering import lower

memory_plan = MemoryPlan.of(load_config(sys.argv[1], json.loads(sys.argv[2])), KINDS["h100"])
layout, compiled = memory_plan.layout, memory_plan.compile()
gathers = re.findall(r"= (.*) all-gather(?:-start)?\(", compiled.as_text())
shapes = [[*map(int, s.split(","))] for s in re.findall(r"\[([\d,]+)\]", " ".join(gathers))]
texts = {}
for platform, kernel in (("cuda", FUSED["gpu"]), ("tpu", FUSED["tpu"])):
    arguments = memory_plan.state, layout.network.configured(kernel=kernel), layout.arrays([])
    texts[platform] = lower(platform, memory_plan.step, *arguments)
report = {
    "gathered": [math.prod(shape) for shape in shapes],
    "memory": memory_plan.memory(compiled),
    "calls": {p: sorted(set(re.findall(r"custom_call @\"?([\w$]+)", t))) for p, t in texts.items()},
    "devices": [int(re.search(r"num_partitions = (\d+)", t)[1]) for t in texts.values()],
}
print(json.dumps(report))
