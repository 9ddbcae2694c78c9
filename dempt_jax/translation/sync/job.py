"""One run of `sync` over a whole project."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from dempt_jax.formats.common.pieces import Side
from dempt_jax.reporting import Advance, log
from dempt_jax.translation.document_translator import DocumentTranslator
from dempt_jax.translation.folder import with_linked_headings
from dempt_jax.translation.records import Record
from dempt_jax.translation.sync.earlier import Unmatched
from dempt_jax.translation.sync.lock import Lock
from dempt_jax.translation.sync.plan import (
    Plan,
    existing_bytes,
    looks_current,
    plan_output,
    plan_removal,
    reuse,
)
from dempt_jax.translation.sync.project import Output, Project
from dempt_jax.translation.sync.store import Change, Store
from dempt_jax.translation.sync.update import Updated, context_count, entries_of, read_back, update

#: Outputs are translated and written together until they have so many new sentences.
_BATCH = 256


class Progress:
    """Passes on a translator's progress, less the segments that were only context."""

    def __init__(self, advance: Advance) -> None:
        self._advance, self.context = advance, 0

    def __call__(self, count: int) -> None:
        skipped = min(count, self.context)
        self.context -= skipped
        self._advance(count - skipped)


@dataclass
class SyncJob:
    """The work that a project has."""

    due: list[Plan] = field(default_factory=list)
    #: Outputs that stay as they are, but whose entries the lock lacks.
    adopted: list[Plan] = field(default_factory=list)
    #: The outputs that cannot be matched to their source, with the reason for each.
    unmatched: dict[str, str] = field(default_factory=dict)
    #: Outputs that are in the lock, but whose source and they themselves are gone.
    forgotten: list[str] = field(default_factory=list)

    @classmethod
    def plan(cls, project: Project, side: Side, lock: Lock, trusting: bool = False) -> "SyncJob":
        """Reads every source, so that bad input is refused before anything changes.

        If it is `trusting`, it passes over the documents that look current.
        """
        job, outputs = cls(), project.outputs()
        sources = [Path(source) for source in dict.fromkeys(own.source for own in outputs)]
        side = with_linked_headings(replace(side, translating=True, guess_column=False), sources)
        wanted = {output.path for output in outputs}
        for path in (path for path in lock if path not in wanted):
            if lang := project.language_of(path):  # Else the project has only left it out.
                outputs.append(Output(path, "", lang))
        for output in outputs:
            if trusting and output.source and looks_current(output, lock.get(output.path, [])):
                continue
            try:
                job._add(output, replace(side, target_lang=output.lang), lock)
            except Unmatched as reason:
                job.unmatched[output.path] = str(reason)
        reuse(job.due)
        return job

    def _add(self, output: Output, side: Side, lock: Lock) -> None:
        locked = lock.get(output.path, [])
        if not output.source and existing_bytes(output.path) is None:
            self.forgotten.append(output.path)
        elif not output.source:
            self.due.append(plan_removal(output, side, locked))
        elif (plan := plan_output(output, side, locked)).is_due:
            self.due.append(plan)
        elif {s.entry.id for s in plan.slots} - {entry.id for entry in locked}:
            self.adopted.append(plan)

    @property
    def missing(self) -> int:
        return sum(plan.missing for plan in self.due)

    @property
    def adopted_units(self) -> int:
        kept = (slot.kept for plan in (*self.due, *self.adopted) for slot in plan.slots)
        return sum(1 for own in kept if own and own.translation and not own.entry.translation)

    @property
    def languages(self) -> list[str]:
        """Those that need a model."""
        return list(dict.fromkeys(plan.output.lang for plan in self.due if plan.missing))

    def warn_of_unmatched(self) -> None:
        for path, reason in self.unmatched.items():
            log.warning(
                f"{path} is left alone, as it cannot be matched to its source: {reason}. Mend it. "
                f"If you changed it along with its source, run `dempt sync --accept {path}`."
            )

    def run(
        self, store: Store, translators: Mapping[str, DocumentTranslator], progress: Progress
    ) -> Iterator[Record]:
        """Writes the outputs, and yields the records of the new translations and of corrections."""
        changes = [Change(path, None, None, ()) for path in self.forgotten]
        for plan in self.adopted:
            entries = entries_of(plan, read_back(plan, plan.existing or b""))
            changes.append(Change(plan.output.path, plan.existing, plan.existing, entries))
        if changes:
            store.commit(changes)
        for batch in self._batches():
            lang, plans = batch[0].output.lang, [plan for plan in batch if plan.source]
            translator = translators[lang] if any(plan.missing for plan in plans) else None
            progress.context = sum(map(context_count, plans))
            updated = list(update(plans, translator))
            removals = [_removal(plan) for plan in batch if not plan.source]
            store.commit([*map(_change, updated), *removals])
            for own in updated:
                for message, record in losses(own.plan):
                    log.warning(message)
                    yield record
                yield from own.records

    def _batches(self) -> Iterator[Sequence[Plan]]:
        """Yields plans of one language. Those that hand translations to each other go together."""
        ordered = sorted(self.due, key=lambda plan: (plan.output.lang, not plan.is_linked))
        for _, plans in itertools.groupby(ordered, lambda plan: plan.output.lang):
            batch, size = list[Plan](), 0
            for plan in plans:
                if size >= _BATCH and not plan.is_linked:
                    yield batch
                    batch, size = [], 0
                batch.append(plan)
                size += plan.missing
            yield batch


def _change(updated: Updated) -> Change:
    return Change(updated.plan.output.path, updated.plan.existing, updated.content, updated.entries)


def _removal(plan: Plan) -> Change:
    """Deletes an output whose source is gone, unless it still has a person's work."""
    path, has_corrections = plan.output.path, any(earlier.corrected for earlier in plan.unused)
    if has_corrections:
        log.warning(f"{path} has no source any more, but has corrections, so it is left alone.")
    else:
        log.info(f"{path} is deleted, as its source is gone.")
    return Change(path, plan.existing, plan.existing if has_corrections else None, ())


def losses(plan: Plan) -> Iterator[tuple[str, Record]]:
    """Yields a description and a record of each correction that goes."""
    for earlier, source, translation in plan.lost_sentences() if plan.source else ():
        why = "its source has changed or gone" if earlier.entry.translation else "it has no source"
        key = f" of {earlier.entry.id}" * (plan.format.kind == "strings")
        record = Record(source=source, translation=translation, origin="superseded")
        message = f"{plan.output.path}: this translation{key} goes, as {why}: {translation!r}"
        yield message, replace(record, file=plan.output.path)
