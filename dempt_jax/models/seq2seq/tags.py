"""The ways in which mBART, NLLB and Marian are told the languages."""

import json
import re
from collections.abc import Mapping
from pathlib import Path

from dempt_jax.errors import DemptError
from dempt_jax.models.seq2seq.marian_tokenizer import TAG, MarianTokenizer
from dempt_jax.text.framing import Framing
from dempt_jax.text.languages import Languages, bare_language, closest_code
from dempt_jax.text.tokenizer import Tokenizer

_MBART_TAG = re.compile(r"([a-z]{2})_[A-Z]{2}")  # Its regions mean nothing, as in `fr_XX`.
_NLLB_TAG = re.compile(r"([a-z]{3}_[A-Z][a-z]{3})")


def tags_lead(folder: Path) -> bool:
    """Whether a language's tag comes before its text, as in mBART-50 and NLLB, or after it."""
    files = (folder / name for name in ("tokenizer_config.json", "config.json"))
    named = (json.loads(f.read_bytes()).get("tokenizer_class") for f in files if f.is_file())
    return any(re.match("MBart50|Nllb", name or "") for name in named)


def pretrained_framing(tokenizer: Tokenizer, languages: Languages, leading: bool) -> Framing:
    """Returns a pretrained model's cues, with any tags before the text if they are `leading`."""
    eos = tokenizer.eos
    if isinstance(tokenizer, MarianTokenizer):
        tags = _tags(tokenizer, TAG)
        before = (_tag(tags, languages[1]),) if tags else ()
        return Framing(tokenizer.bos, eos, source_before=before, source_after=(eos,))
    if tags := _tags(tokenizer, _NLLB_TAG):
        source, target = (_tag(tags, code) for code in languages)
    else:
        source, target = (_tag(_tags(tokenizer, _MBART_TAG), bare_language(c)) for c in languages)
    if leading:
        return Framing(
            eos, eos, source_before=(source,), source_after=(eos,), target_before=(target,)
        )
    return Framing(target, eos, source_after=(eos, source), target_after=(target,))


def check_pair(folder: Path, languages: Languages) -> None:
    """Refuses other languages than those of a Marian model that has only one on a side."""
    file = folder / "tokenizer_config.json"
    config = json.loads(file.read_bytes()) if file.is_file() else {}
    for side, code in zip(("source", "target"), languages, strict=True):
        own = config.get(f"{side}_lang") or ""
        # Longer codes may stand for a family of languages.
        if len(own) == 2 and not closest_code(bare_language(code), [own]):
            raise DemptError(f"This model's {side} language is {own}, not {code}.")


def _tags(tokenizer: Tokenizer, pattern: re.Pattern[str]) -> dict[str, int]:
    """Returns the tags that are spelt so, by their language codes."""
    spelt = tokenizer.control_spellings().items()
    return {found[1]: token for text, token in spelt if (found := pattern.fullmatch(text))}


def _tag(tags: Mapping[str, int], code: str) -> int:
    if (found := closest_code(code, tags)) is None:
        raise DemptError(
            f"This model has no tag for the language {code}. Check the language codes."
        )
    return tags[found]
