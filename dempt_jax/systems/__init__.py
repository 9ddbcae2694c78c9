"""The systems, one to a file. `interface.py` says what each provides.

As in the DeMPT paper, an example has three parts. C is the context: earlier sentences of the same
document. S is the source: the sentence to translate. T is the target: its translation. In a
many-to-many system, S and T each hold a window of several sentences.
"""

import importlib

from dempt_jax.config.system_names import BUILT_IN
from dempt_jax.systems.custom import registered_definition
from dempt_jax.systems.interface import Definition


class _Systems(dict[str, Definition]):
    """Holds the built-in systems. Another package's is imported only if it is asked for."""

    def __missing__(self, name: str) -> Definition:
        return registered_definition(name)


SYSTEMS = _Systems(
    {name: importlib.import_module(f"{__name__}.{name}").DEFINITION for name in BUILT_IN}
)
