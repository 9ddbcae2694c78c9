"""The systems of the papers, one to a file. `interface.py` says what each provides.

As in the DeMPT paper, an example has three parts. C is the context: earlier sentences of the same
document. S is the source: the sentence to translate. T is the target: its translation. In a
many-to-many system, S and T each hold a window of several sentences.
"""

import importlib
from typing import get_args

from dempt_jax.config.schema import SystemName
from dempt_jax.systems.interface import Definition

SYSTEMS: dict[str, Definition] = {
    name: importlib.import_module(f"{__name__}.{name}").DEFINITION for name in get_args(SystemName)
}
