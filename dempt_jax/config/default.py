"""The default translator, which needs no training. `docs/results.md` has the measurements."""

from typing import Any

BACKBONE = "HuggingFaceTB/SmolLM3-3B"
#: The languages that its makers trained it on. It saw less of the last three.
KNOWN_LANGUAGES = "en", "de", "fr", "es", "it", "pt", "zh", "ru", "ar"

#: Keys of `ContextConfig` and of `DecodeConfig`.
CONTEXT: dict[str, Any] = {"target": True, "tokens": 288, "policy": "disjoint"}
SEARCH: dict[str, Any] = {"beam": 4, "prune": 4.0, "length_ratio": 2.5}
