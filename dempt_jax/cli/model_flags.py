"""The flags of the commands that run a model. Reading and checking them imports no JAX."""

import argparse
import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

from dempt_jax.artifacts.settings import locate_model, read_settings
from dempt_jax.cli.command import section
from dempt_jax.cli.file_flags import file_side
from dempt_jax.config.parsing import build
from dempt_jax.config.schema import FileOptions, MeshConfig, Options
from dempt_jax.errors import DemptError
from dempt_jax.formats.common.pieces import Side
from dempt_jax.formats.corpus import read_parallel
from dempt_jax.text.documents import Document, sentences_of

if TYPE_CHECKING:
    from dempt_jax.artifacts.model import Model

_OPTIONS = {
    "source_lang": ("CODE", "needed for prompting, and if the model has several"),
    "target_lang": ("CODE", "likewise"),
    "context": ("KIND", "none, source, target (with translations) or random (of other documents)"),
    "context_tokens": ("N", "the most tokens of context"),
    "context_sentences": ("N", "the most earlier sentences"),
    "lambda_context": ("X", "the weight of DeMPT's context head"),
    "lambda_source": ("X", "the weight of DeMPT's source head"),
    "seed": ("N", "draws random context, and the examples of a prompt"),
}


def add_model_flags(parser: argparse.ArgumentParser, several: bool = False) -> None:
    meaning = "a model folder, a work folder or a Hugging Face repo id"
    if several:
        parser.add_argument("--model", nargs="+", action="extend", metavar="DIR", help=meaning)
    else:
        parser.add_argument("--model", metavar="DIR", help=meaning)
    parser.add_argument(
        "--backbone",
        metavar="NAME",
        help="the backbone's folder or id, if it has moved; without --model, the one to prompt",
    )
    parser.add_argument(
        "--dtype",
        default="auto",
        choices=["auto", "float32", "bfloat16", "int8"],
        help="the backbone's precision (auto: float32 on a CPU, else bfloat16)",
    )
    meaning = "devices along this axis of the mesh; -1 takes those that are left"
    for axis, size in vars(MeshConfig()).items():
        parser.add_argument(
            f"--mesh.{axis}", default=size, metavar="N", help=f"{meaning} (default: {size})"
        )
    reading = parser.add_argument_group("languages, context and mixture (default: as in training)")
    for name, (metavar, meaning) in _OPTIONS.items():
        reading.add_argument(f"--{name.replace('_', '-')}", metavar=metavar, help=meaning)
    prompting = parser.add_argument_group("prompting (without --model; by default without context)")
    prompting.add_argument(
        "--examples", nargs="+", metavar="FILE", help="a source and a target, or one file with both"
    )
    prompting.add_argument("--shots", type=int, metavar="K", help="how many (default: 2)")


class ModelChoice:
    """The model that the flags name. They are checked at once, and the weights load in `open`."""

    def __init__(self, flags: argparse.Namespace) -> None:
        given = {
            name: getattr(flags, name) for name in _OPTIONS if getattr(flags, name) is not None
        }
        options = build(Options, given)
        self._mesh = build(MeshConfig, section(flags, "mesh"))
        prompting = [
            f"--{name}" for name in ("examples", "shots") if getattr(flags, name) is not None
        ]
        if len(flags.examples or ()) > 2:
            raise DemptError("--examples takes a source and a target, or one file with both.")
        if flags.model and prompting:
            raise DemptError(f"{prompting[0]} is for an untrained backbone, and not for a --model.")
        if not flags.model and not (flags.backbone and options.source_lang and options.target_lang):
            raise DemptError(
                "Give --model. Or, to prompt an untrained backbone, give --backbone, --source-lang "
                "and --target-lang."
            )
        if not flags.model and (weights := [name for name in given if name.startswith("lambda")]):
            raise DemptError(f"--{weights[0].replace('_', '-')} needs a DeMPT --model.")
        self._flags, self._options, self.name = flags, options, flags.model or flags.backbone
        languages = flags.source_lang, flags.target_lang
        if flags.model:
            self._settings = read_settings(locate_model(flags.model)).for_languages(*languages)
            languages = self._settings.source_lang, self._settings.target_lang
        #: How files are read for this model.
        self.side = file_side(flags, *languages)

    @contextlib.contextmanager
    def open(self) -> Iterator["Model"]:
        """Loads the model, within `in_job`. It turns a lack of memory into advice."""
        from dempt_jax.parallel import devices, hosts

        try:
            with hosts.failing_together():
                model = self._load() if self._flags.model else self._prompt()
                model = model.merged()  # The weights from before the merge are freed here.
            yield model.with_options(self._options)
        except Exception as error:
            if not devices.is_out_of_memory(error):
                raise
            raise DemptError(
                "A device ran out of memory. Split the backbone with --mesh.tensor, shrink it "
                "with --dtype int8, or translate with a lower --batch-size."
            ) from error

    def _load(self) -> "Model":
        from dempt_jax.artifacts.folder import load_model
        from dempt_jax.artifacts.options import apply_options

        flags = self._flags
        apply_options(self._settings, self._options)  # Refuses them before the weights load.
        return load_model(locate_model(flags.model), flags.backbone, flags.dtype, self._mesh)

    def _prompt(self) -> "Model":
        from dempt_jax.artifacts.prompting import draw_shots, prompted_model

        flags, seed = self._flags, self._options.seed or 0
        sides: list[list[Document]] = [[], []]
        if flags.examples:  # Of the flags for reading files, only the encoding applies to them.
            side = Side(
                "source",
                flags.source_lang,
                flags.target_lang,
                FileOptions(encoding=self.side.options.encoding),
            )
            sides = read_parallel(flags.examples[0], (*flags.examples, None)[1], side)
        sources, targets = map(sentences_of, sides)
        return prompted_model(
            flags.backbone,
            (flags.source_lang, flags.target_lang),
            draw_shots(zip(sources, targets, strict=True), flags.shots, seed),
            context=self._options.context or "none",
            seed=seed,
            dtype=flags.dtype,
            sizes=self._mesh,
        )
