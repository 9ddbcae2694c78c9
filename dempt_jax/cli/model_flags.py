"""The flags of the commands that run a model. Reading and checking them imports no JAX."""

import argparse
import contextlib
import itertools
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from dempt_jax.artifacts.settings import locate_model, model_files, read_settings
from dempt_jax.cli.command import SEVERAL, add_field_flags, from_flags, given_fields
from dempt_jax.cli.file_flags import file_side
from dempt_jax.config import default
from dempt_jax.config.schema import FileOptions, MeshConfig, Options
from dempt_jax.config.templates import TRANSLATOR
from dempt_jax.errors import DemptError
from dempt_jax.files import as_path
from dempt_jax.formats.common.pieces import Side
from dempt_jax.formats.corpus import read_parallel
from dempt_jax.formats.input_file import paths_read
from dempt_jax.text.documents import sentences_of
from dempt_jax.text.languages import standard_code
from dempt_jax.text.shots import TextPair, draw_shots

if TYPE_CHECKING:
    from dempt_jax.artifacts.model import Model

MODEL_HELP = "a model folder, a work folder or a Hugging Face repo id"
BACKBONE_HELP = "the backbone's folder or id, if it has moved"

_OPTIONS = {
    "source_lang": ("CODE", "decode detects it for the default translator"),
    "target_lang": ("CODE", "such as de or pt-BR; needed unless --model has only one"),
    "context": ("KIND", "none, source, target (with translations) or random (of other documents)"),
    "context_tokens": ("N", "the most tokens of context"),
    "context_sentences": ("N", "the most earlier sentences"),
    "context_policy": ("NAME", "sliding, shared or disjoint (the fastest)"),
    "lambda_context": ("X", "the weight of DeMPT's context head"),
    "lambda_source": ("X", "the weight of DeMPT's source head"),
    "seed": ("N", "draws random context, and the examples of a prompt"),
}
_MEMORY_ADVICE = (
    "Split the backbone with --mesh.tensor, shrink it with --dtype int8, or translate with a lower "
    "--batch-size."
)
_AXIS = "N", "devices along this axis of the mesh; -1 takes the rest (default: {default})"


def add_model_flags(parser: argparse.ArgumentParser, several: bool = False) -> None:
    """Adds the flags that `ModelChoice` reads. With `several`, `--model` takes a list."""
    meaning = f"{MODEL_HELP} (default: {default.BACKBONE}, untrained)"
    parser.add_argument("--model", metavar="DIR", help=meaning, **(SEVERAL if several else {}))
    parser.add_argument(
        "--backbone", metavar="NAME", help=f"{BACKBONE_HELP}; without --model, the one to prompt"
    )
    parser.add_argument(
        "--dtype",
        default="auto",
        choices=["auto", "float32", "bfloat16", "int8", "int4"],
        help="the backbone's precision (auto: bfloat16; on a CPU float32, or int8 for SmolLM3-3B)",
    )
    add_field_flags(parser, MeshConfig, dict.fromkeys(vars(MeshConfig()), _AXIS), "mesh.")
    options = parser.add_argument_group("languages, context and mixture (default: as in training)")
    add_field_flags(options, Options, _OPTIONS)
    prompting = parser.add_argument_group("prompting a --backbone (by default without context)")
    prompting.add_argument(
        "--examples", nargs="+", metavar="FILE", help="a source and a target, or one file with both"
    )
    prompting.add_argument("--shots", type=int, metavar="K", help="how many (default: 2)")
    meaning = "plain (default), paragraph, chat, auto (chat if any), translator, or a file of one"
    prompting.add_argument("--template", metavar="NAME", help=meaning)


def read_shots(flags: argparse.Namespace, side: Side) -> list[TextPair]:
    """Draws the prompt's translated examples from the files in `--examples`."""
    files, pairs = flags.examples or [], list[TextPair]()
    if len(files) > 2:
        raise DemptError("--examples takes a source and a target, or one file with both.")
    if files:  # The flags for reading files describe the input, not these.
        side = replace(side, options=FileOptions(), document_ids=None)
        sides = read_parallel(files[0], files[1] if len(files) > 1 else None, side)
        pairs = list(zip(*map(sentences_of, sides), strict=True))
    return draw_shots(pairs, flags.shots, from_flags(Options, flags).seed or 0)


def _default_pairs(source: str | None, target: str | None) -> list[tuple[str, str]]:
    """Lists the default translator's pairs. A language that is not named is any that it knows."""
    sides = (
        [standard_code(code)] if code else default.KNOWN_LANGUAGES for code in (source, target)
    )
    return [(a, b) for a, b in itertools.product(*sides) if a != b or (source and target)]


class ModelChoice:
    """A model that the flags name. The flags are checked at once; the weights load in `open`."""

    def __init__(self, flags: argparse.Namespace, model: str | None, several: bool = False) -> None:
        """`model` is one value of `--model`, or `None` for the `--backbone` or the default.

        With `several`, flags that name no language choose all of the model's pairs.
        """
        self._flags, self._model, self.name = (
            flags,
            model,
            model or flags.backbone or default.BACKBONE,
        )
        options = from_flags(Options, flags)
        self._mesh = from_flags(MeshConfig, flags, "mesh.")
        languages = flags.source_lang, flags.target_lang
        pairs, self.is_default = [languages], not (model or flags.backbone)
        for name in ("examples", "shots", "template") if model or self.is_default else ():
            if getattr(flags, name) is not None:
                other = "a --model" if model else "the default translator. Name a --backbone"
                raise DemptError(f"--{name} is for an untrained backbone, not for {other}.")
        if model:
            self._settings = read_settings(locate_model(model))
            if any(languages) or not several:
                self._settings = self._settings.for_languages(*languages)
            pairs = [(pair.source_lang, pair.target_lang) for pair in self._settings.pairs]
        elif not all(languages) and not (self.is_default and several):
            raise DemptError("Without --model, give both --source-lang and --target-lang.")
        elif weights := [name for name in given_fields(Options, flags) if "lambda" in name]:
            raise DemptError(f"--{weights[0].replace('_', '-')} needs a DeMPT --model.")
        elif self.is_default:
            pairs = _default_pairs(*languages)
        #: How to read input files, with the languages of each chosen pair, and of the first.
        self.sides = [file_side(flags, *pair) for pair in pairs]
        self.side = self.sides[0]
        self._shots = [] if model else read_shots(flags, self.side)
        #: The options for the first pair.
        self.options = replace(
            options, source_lang=self.side.source_lang, target_lang=self.side.target_lang
        )

    @property
    def template(self) -> str:
        if self._model:
            return self._settings.prompt.template
        return TRANSLATOR if self.is_default else self._flags.template or "plain"

    def inputs(self) -> list[Path]:
        """Lists the files that the model is made from, which no output may replace."""
        flags = self._flags
        backbone = flags.backbone or (self._settings.backbone.name if self._model else self.name)
        folders = [locate_model(self._model)] if self._model else []
        folders += [as_path(backbone)] if backbone else []
        texts = paths_read(*(flags.examples or ()), flags.template)
        return [*texts, *(path for folder in folders for path in model_files(folder))]

    @contextlib.contextmanager
    def open(self) -> Iterator["Model"]:
        """Loads the model, and turns an out-of-memory error into advice. Use it within `in_job`."""
        with self.open_for_all_pairs() as model:
            yield model.with_options(self.options)

    @contextlib.contextmanager
    def open_for_all_pairs(self) -> Iterator["Model"]:
        """Does as `open`, but leaves it to the caller to apply the `options`."""
        from dempt_jax.parallel import devices, hosts

        with devices.explain_out_of_memory(_MEMORY_ADVICE):
            with hosts.failing_together():
                model = (self._load(self._model) if self._model else self._prompt()).merged()
            yield model

    def _load(self, name: str) -> "Model":
        from dempt_jax.artifacts.folder import load_model
        from dempt_jax.artifacts.options import apply_options

        # This refuses bad options before the weights load.
        apply_options(self._settings, self.options)
        return load_model(locate_model(name), self._flags.backbone, self._flags.dtype, self._mesh)

    def _prompt(self) -> "Model":
        from dempt_jax.artifacts.default import default_model
        from dempt_jax.artifacts.prompting import prompted_model

        flags = self._flags
        if self.is_default:
            return default_model(flags.dtype, self._mesh)
        return prompted_model(
            flags.backbone,
            (flags.source_lang, flags.target_lang),
            self._shots,
            replace(self.options, context=self.options.context or "none"),
            dtype=flags.dtype,
            sizes=self._mesh,
            template=self.template,
        )
