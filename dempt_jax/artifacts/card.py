"""The model card: the README of a model folder, as the Hugging Face Hub shows it."""

import json
import os
from collections.abc import Mapping

from dempt_jax.artifacts.settings import Settings
from dempt_jax.text.languages import bare_language

#: A card with this line has not been edited, so saving the model again rewrites it.
MARK = "<!-- Written by dempt_jax. Take this line out to keep your changes. -->"

_SCORES = {
    "step": "Training step",
    "valid_loss": "Validation loss",
    "valid_bleu": "Validation BLEU",
}


def model_card(settings: Settings, parameters: int, training: Mapping[str, object]) -> str:
    """Writes the card's text, with the metadata header that the Hub reads."""
    pairs = [(pair.source_lang, pair.target_lang) for pair in settings.pairs]
    name = settings.backbone.name or ""
    # A local backbone's path says nothing to others, and may be private.
    public = name if settings.backbone.revision else None
    metadata = {
        "library_name": "dempt_jax",
        "pipeline_tag": "translation",
        "language": sorted({bare_language(code) for pair in pairs for code in pair}),
        "tags": ["document-level", settings.system],
        **({"base_model": public} if public else {}),
    }
    local = f"a local copy of {os.path.basename(name)}" if name else "none"
    context = settings.context
    facts = {
        "System": settings.system,
        "Backbone": public or local,
        "Parameters in this folder": f"{parameters:,}",
        "Context": "none" if context.empty else f"{context.tokens} tokens of earlier text",
        **{label: f"{training[key]:.6g}" for key, label in _SCORES.items() if key in training},
    }
    header = "".join(f"{key}: {json.dumps(value)}\n" for key, value in metadata.items())
    rows = "".join(f"| {label} | {value} |\n" for label, value in facts.items())
    return f"""---
{header}---
{MARK}

# {settings.system}: {", ".join(f"{source} to {target}" for source, target in pairs)}

A translation model trained with `dempt_jax`.

| | |
| --- | --- |
{rows}
```python
from dempt_jax import Translator

translator = Translator.load("THIS_FOLDER_OR_REPO")
translator.translate_file("document.md", "translation.md")
```

Any scores are on the training run's own validation set. Translations may leave out, add or change
meaning, above all in text unlike the training data. The licences of the backbone and of that data
apply.
"""
