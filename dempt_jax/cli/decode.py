"""Translate a corpus, a document, a catalogue or a folder. The same command again resumes."""

import os
from dataclasses import replace
from pathlib import Path

from dempt_jax.cli.backend_flags import add_backend_flags, choose_backend, is_default, style_of
from dempt_jax.cli.command import SEVERAL, ExitStatus, Parser, add_field_flags
from dempt_jax.cli.file_flags import add_file_flags, file_side
from dempt_jax.cli.search_flags import add_resource_flags, add_search_flags, search_overrides
from dempt_jax.config import default
from dempt_jax.config.parsing import build
from dempt_jax.config.schema import MBR_SAMPLES, MBR_TEMPERATURE, DecodeConfig
from dempt_jax.errors import DemptError
from dempt_jax.files import as_path
from dempt_jax.formats.common.stream import STANDARD_INPUT
from dempt_jax.formats.glossary_file import read_glossary
from dempt_jax.formats.input_file import paths_read
from dempt_jax.parallel.startup import read_job
from dempt_jax.reporting import progress_bar
from dempt_jax.text.languages import standard_code
from dempt_jax.translation.brief import Brief
from dempt_jax.translation.file_job import FileJob
from dempt_jax.translation.memory import Memory
from dempt_jax.translation.pipeline import translate_job
from dempt_jax.translation.source_language import language_of_input

#: The exit status of `--strict`.
FLAGGED = 3

_RAW = {"raw": ("BOOL", "give the model each line as it is, and keep whatever it writes")}
_CANDIDATES = {
    "nbest": ("N", "keep the N best hypotheses of beam search"),
    "samples": ("N", "draw N translations instead of searching; --seed picks the draws"),
    "temperature": (
        "X",
        f"lower keeps samples likelier (default: 1, or {MBR_TEMPERATURE} with --mbr)",
    ),
    "mbr": (
        "BOOL",
        f"choose the one most like the others in chrF (default: of {MBR_SAMPLES} samples)",
    ),
}


def add_translation_flags(parser: Parser) -> None:
    """Adds the flags that say how to translate, which `sync` takes too."""
    add_backend_flags(parser)
    add_resource_flags(parser)
    checks = parser.add_argument_group("checks")
    meaning = "gets a JSON line for each sentence, with its confidence, flags and candidates"
    checks.add_argument("--report", type=as_path, metavar="FILE", help=meaning)
    meaning = f"write the output, but exit with status {FLAGGED} if a translation has a flag"
    checks.add_argument("--strict", action="store_true", help=meaning)
    add_field_flags(checks, DecodeConfig, _RAW)
    add_file_flags(parser)
    add_search_flags(parser)
    candidates = parser.add_argument_group("candidates (the best is the translation)")
    add_field_flags(candidates, DecodeConfig, _CANDIDATES)


def main(parser: Parser, arguments: list[str]) -> None:
    meaning = "or a folder (default: standard input)"
    parser.add_argument("--input", default=STANDARD_INPUT, metavar="FILE", help=meaning)
    parser.add_argument("--output", type=_output, metavar="FILE", help="default: standard output")
    parser.add_overwrite_flag()
    meaning = "hidden or git-ignored files of a folder to take all the same, as in .htaccess"
    parser.add_argument("--include", default=[], metavar="PATTERN", help=meaning, **SEVERAL)
    meaning = "also translate the units of XLIFF, PO or TMX that have a translation"
    parser.add_argument("--retranslate", action="store_true", help=meaning)
    add_translation_flags(parser)
    flags = parser.parse_args(arguments)
    overrides = search_overrides(flags)
    given = build(DecodeConfig, overrides)
    if given.nbest and not given.mbr and not flags.report:
        raise DemptError("The candidates of --nbest go into a report. Name a file in --report.")
    if flags.input == STANDARD_INPUT and read_job(os.environ):
        raise DemptError("Several processes cannot share standard input. Name a file in --input.")
    if flags.endpoint and read_job(os.environ):
        raise DemptError("A job with an --endpoint is one process. Raise --batch-size instead.")
    if is_default(flags):
        if not flags.target_lang:
            raise DemptError("Name the language to translate into, as in --target-lang de.")
        side = file_side(flags, None, standard_code(flags.target_lang))
        known = default.KNOWN_LANGUAGES
        flags.source_lang = flags.source_lang or language_of_input(
            flags.input, side, known, flags.include
        )
    choice = choose_backend(flags, overrides)
    glossary = read_glossary(flags.glossary, choice.side) if flags.glossary else None
    other_inputs = [*paths_read(flags.glossary, *(flags.memory or ())), *choice.inputs()]
    side = replace(choice.side, retranslate=flags.retranslate)
    job = FileJob.plan(
        flags.input, flags.output, side, other_inputs, flags.report, flags.overwrite, flags.include
    )
    memory = Memory.open(flags.memory, choice.side) if flags.memory else None

    with choice.open_backend() as backend:
        job.report()
        brief = Brief(backend.languages, glossary, memory, style_of(flags))
        with progress_bar("Translating", job.sentences) as bar:
            flagged = translate_job(job, backend, brief, bar)
    if flags.strict and flagged:
        raise ExitStatus(FLAGGED)


def _output(name: str) -> Path | None:
    """Parses `--output`, where `-` means standard output."""
    return None if name == "-" else as_path(name)
