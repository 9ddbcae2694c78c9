"""The flags of the commands that run a model. Reading and checking them imports no JAX."""

import argparse
import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from dempt_jax.command import section
from dempt_jax.config.location import locate_model
from dempt_jax.config.parsing import build
from dempt_jax.config.schema import FileOptions, MeshConfig, Options
from dempt_jax.config.settings import read_settings
from dempt_jax.corpus.documents import Document
from dempt_jax.corpus.formats.pieces import Side
from dempt_jax.corpus.parallel import read_parallel
from dempt_jax.errors import DemptError
from dempt_jax.file_flags import file_side
from dempt_jax.parallel.job import joined

if TYPE_CHECKING:
    from dempt_jax.translator import Translator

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


def model_options(flags: argparse.Namespace) -> dict[str, Any]:
    """The options for `translate` and `score`, once the flags are found to go together."""
    given = {name: getattr(flags, name) for name in _OPTIONS if getattr(flags, name) is not None}
    options = build(Options, given)
    build(MeshConfig, section(flags, "mesh"))
    prompting = [f"--{name}" for name in ("examples", "shots") if getattr(flags, name) is not None]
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
    return {name: getattr(options, name) for name in given}


def model_side(flags: argparse.Namespace) -> Side:
    """How files are read for this model, by the flags of `add_file_flags`."""
    languages = flags.source_lang, flags.target_lang
    if flags.model:
        settings = read_settings(locate_model(flags.model)).for_languages(*languages)
        languages = settings.source_lang, settings.target_lang
    return file_side(flags, *languages)


@contextlib.contextmanager
def open_translator(
    flags: argparse.Namespace, options: dict[str, Any]
) -> Iterator[tuple["Translator", bool]]:
    """The model for these `model_options`, and whether this process is the one to write results."""
    with joined() as leader, opened(flags, options) as translator:
        yield translator, leader


@contextlib.contextmanager
def opened(flags: argparse.Namespace, options: dict[str, Any]) -> Iterator["Translator"]:
    """The model alone, for a process that has `joined` the others."""
    from dempt_jax.parallel import devices, hosts

    try:
        with hosts.agreeing():
            translator = _open(flags, Options(**options))
        yield translator
    except Exception as error:
        if not devices.is_out_of_memory(error):
            raise
        raise DemptError(
            "A device ran out of memory. Split the backbone with --mesh.tensor, shrink it "
            "with --dtype int8, or translate with a lower --batch-size."
        ) from error


def _open(flags: argparse.Namespace, options: Options) -> "Translator":
    from dempt_jax.inference.options import adjusted
    from dempt_jax.translator import Translator

    placement = {"dtype": flags.dtype, "mesh": section(flags, "mesh")}
    if flags.model:
        adjusted(read_settings(locate_model(flags.model)), options)  # Before weights load.
        return Translator.load(flags.model, backbone=flags.backbone, **placement)
    sides: list[list[Document]] = [[], []]
    if flags.examples:
        reading = FileOptions(encoding=getattr(flags, "encoding", None))  # The rest is the input's.
        side = Side("source", flags.source_lang, flags.target_lang, reading)
        sides = read_parallel(flags.examples[0], (*flags.examples, None)[1], side)
    sources, targets = ([s for document in side for s in document] for side in sides)
    return Translator.prompted(
        *(flags.backbone, flags.source_lang, flags.target_lang),
        examples=zip(sources, targets, strict=True),
        shots=flags.shots,
        seed=options.seed or 0,
        context=options.context or "none",
        **placement,
    )
