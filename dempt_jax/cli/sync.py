"""Bring a project's translations up to date, as dempt.toml describes. Corrections stay."""

import argparse
import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dempt_jax.cli.backend_flags import choose_backend, style_of
from dempt_jax.cli.command import SEVERAL, ExitStatus, Parser, write_output
from dempt_jax.cli.decode import FLAGGED, add_translation_flags
from dempt_jax.cli.file_flags import file_side
from dempt_jax.cli.search_flags import search_overrides
from dempt_jax.errors import DemptError
from dempt_jax.files import as_path
from dempt_jax.formats.glossary_file import read_glossary
from dempt_jax.formats.input_file import paths_read
from dempt_jax.outputs import Outputs
from dempt_jax.reporting import ignore, log, progress_bar
from dempt_jax.translation.brief import Brief
from dempt_jax.translation.document_translator import DocumentTranslator
from dempt_jax.translation.memory import Memory
from dempt_jax.translation.records import FlagSummary
from dempt_jax.translation.sync import lock, project
from dempt_jax.translation.sync.job import Progress, SyncJob, losses
from dempt_jax.translation.sync.plan import Plan
from dempt_jax.translation.sync.project import Project
from dempt_jax.translation.sync.store import JOURNAL, open_store

#: The exit status of `--check` if there is work to do.
DUE = 4


def main(parser: Parser, arguments: list[str]) -> None:
    meaning = f"change nothing and load no model, but list the work and exit with {DUE} if any"
    parser.add_argument("--check", action="store_true", help=meaning)
    meaning = "gets a JSON line for each new translation, and for each correction that goes"
    parser.add_argument("--report", type=as_path, metavar="FILE", help=meaning)
    meaning = "take these outputs as they are, as translations of their sources as those are now"
    parser.add_argument("--accept", default=[], metavar="OUTPUT", help=meaning, **SEVERAL)
    flags, own = parser.parse_args(arguments), Project.read()
    options = _decode_options(own, own.target_langs[0])
    side = file_side(options, own.source_lang, None)
    if flags.check and (flags.report or flags.accept):
        raise DemptError("--check changes nothing, so it takes neither --report nor --accept.")
    if flags.check:
        return _check(SyncJob.plan(own, side, lock.read_lock(), trusting=True))
    report, summary, lines = flags.report or options.report, FlagSummary(), []
    with open_store() as store, contextlib.ExitStack() as stack:
        job = SyncJob.plan(own, side, _without(store.lock, flags.accept, own))
        guarded = (path for output in own.outputs() for path in output[:2])
        inputs = [*paths_read(project.FILE, *guarded), lock.FILE] if report else []
        outputs = Outputs(files=[report] if report else [], inputs=inputs)
        job.warn_of_unmatched()
        for record in job.run(store, *stack.enter_context(_translators(own, job))):
            summary.add([record] * (record.origin != "superseded"), record.file)
            lines.append(record.as_json())
    if report and (lines or not report.exists()):
        with outputs.writing() as stage:
            stage.write(report, "".join(lines).encode(errors="backslashreplace"))
    summary.warn(f"See {report}." if report else "--report FILE lists them.")
    log.info(f"{summary.sentences} sentence(s) translated, and {job.adopted_units} adopted.")
    if options.strict and (summary.flagged or job.unmatched):
        raise ExitStatus(FLAGGED)


def _without(locked: lock.Lock, accepted: list[str], own: Project) -> lock.Lock:
    """Returns the lock without some outputs, which are then adopted anew."""
    paths = {Path(os.path.relpath(path)).as_posix() for path in accepted}
    if unknown := paths and paths - {output.path for output in own.outputs()}:
        raise DemptError(f"{min(unknown)} is no output of {project.FILE}.")
    return {path: entries for path, entries in locked.items() if path not in paths}


def _check(job: SyncJob) -> None:
    def work(plan: Plan) -> str:
        if plan.missing:
            return f"{plan.missing} sentence(s) to translate"
        return "to be written again" if plan.source else "its source is gone"

    lines = [f"{plan.output.path}: {work(plan)}" for plan in job.due]
    lines += [message for plan in job.due for message, _ in losses(plan)]
    lines += [f"{plan.output.path}: to be adopted" for plan in job.adopted]
    lines += [f"{path}: cannot be matched, as {why}" for path, why in job.unmatched.items()]
    lines += ["A run was stopped before its end."] * JOURNAL.exists()
    write_output("".join(f"{line}\n" for line in lines))
    if lines:
        raise ExitStatus(DUE)


def _decode_options(own: Project, lang: str) -> argparse.Namespace:
    """Reads the `[decode]` table as flags. In its texts, `{lang}` stands for the language."""

    def as_flags(key: str, value: Any) -> list[str]:
        flag = f"--{key.replace('_', '-')}"
        if isinstance(value, dict):
            return [f for name, inner in value.items() for f in as_flags(f"{key}.{name}", inner)]
        if isinstance(value, list):
            return [flag, *(str(item).replace("{lang}", lang) for item in value)]
        if isinstance(value, bool) and parser.get_default(key) is False:
            return [flag] * value
        return [f"{flag}={value}".replace("{lang}", lang)]

    add_translation_flags(parser := Parser("decode", None))
    if key := next((k for k in ("source_lang", "target_lang", "help") if k in own.decode), None):
        raise DemptError(f"{project.FILE}: {key} does not belong in [decode].")
    arguments = [flag for item in own.decode.items() for flag in as_flags(*item)]
    try:
        options = parser.parse_args(arguments)
        search_overrides(options)
    except DemptError as error:
        raise DemptError(f"{project.FILE}, [decode]: {error}") from None
    options.source_lang, options.target_lang = own.source_lang, lang
    return options


@contextlib.contextmanager
def _translators(
    own: Project, job: SyncJob
) -> Iterator[tuple[dict[str, DocumentTranslator], Progress]]:
    """Yields a translator for each language that needs one. They share one model, if any loads."""
    by_lang = {lang: _decode_options(own, lang) for lang in job.languages}
    if len({(o.model, o.backbone, o.endpoint, o.endpoint_model) for o in by_lang.values()}) > 1:
        raise DemptError(
            f"{project.FILE}: all languages share one model, so it cannot have {{lang}}."
        )
    choices = {lang: choose_backend(o, search_overrides(o)) for lang, o in by_lang.items()}
    briefs = {}
    for lang, options in by_lang.items():
        side = choices[lang].side
        glossary = read_glossary(options.glossary, side) if options.glossary else None
        memory = Memory.open(options.memory, side) if options.memory else None
        languages = side.source_lang or own.source_lang, side.target_lang or lang
        briefs[lang] = Brief(languages, glossary, memory, style_of(options))
    if not choices:
        yield {}, Progress(ignore)
        return
    with (
        next(iter(choices.values())).open_backend() as backend,
        progress_bar("Translating", job.missing) as advance,
    ):
        progress = Progress(advance)
        yield {key: DocumentTranslator(backend, b, progress) for key, b in briefs.items()}, progress
