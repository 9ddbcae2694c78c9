"""Joins the records of a segment's sentences, and puts its protected items back."""

import collections
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from dempt_jax.backends.interface import Place
from dempt_jax.markup.assembly import Target, assemble
from dempt_jax.markup.nodes import raw
from dempt_jax.text.documents import as_one_line, line_of
from dempt_jax.text.protected import conform, in_source_order
from dempt_jax.translation.checks import Checks
from dempt_jax.translation.prepare import Plan, Prepared
from dempt_jax.translation.records import FLAGS, Candidate, Placed, Record


def assemble_segments(
    prepared: Prepared, sentences: Iterable[Placed], checks: Checks
) -> Iterator[Placed]:
    """Yields each segment's record as soon as those of its sentences and phrases have come."""
    found, owners = dict[Place, Record](), collections.defaultdict[Place, list[Place]](list)
    missing = collections.Counter[Place]()
    for segment, plan in prepared.plans.items():
        for place in (*plan.sentences, *plan.phrases):
            owners[place].append(segment)
            missing[segment] += 1

    def whole(segment: Place) -> Placed:
        (d, s), plan = segment, prepared.plans[segment]
        document, glosses = prepared.segments[d], [found[p].translation for p in plan.phrases]
        record = _joined(document[s], plan, [found[p] for p in plan.sentences], glosses, checks)
        return d, s, replace(record, file=document.file, line=line_of(document, s))

    yield from (whole(segment) for segment in prepared.plans if not missing[segment])
    for d, s, record in sentences:
        found[place := Place(d, s)] = record
        for segment in owners[place]:
            missing[segment] -= 1
            if not missing[segment]:
                yield whole(segment)


def _joined(
    source: str, plan: Plan, sentences: Sequence[Record], glosses: Sequence[str], checks: Checks
) -> Record:
    if all(record.origin == "copied" for record in sentences):
        copy = as_one_line(source)
        return Record(source=source, translation=copy, origin="copied", confidence=1.0)
    if not plan.kinds and len(sentences) == 1:
        return sentences[0]
    translation = _with_items(source, plan, [record.translation for record in sentences], glosses)
    candidates = []
    for nth in zip(*(record.candidates for record in sentences), strict=False):
        text = _with_items(source, plan, [candidate.translation for candidate in nth], glosses)
        logprobs = [candidate.logprob for candidate in nth if candidate.logprob is not None]
        candidates.append(Candidate(text, sum(logprobs) if logprobs else None))
    # A sentence's flag stays even if the whole passes: a lost placeholder's place is a guess.
    failed = {*checks.flags(source, translation)}.union(*(record.flags for record in sentences))
    known = [record.confidence for record in sentences if record.confidence is not None]
    return Record(
        source=source,
        translation=translation,
        confidence=min(known, default=None),
        flags=tuple(flag for flag in FLAGS if flag in failed),
        candidates=tuple(candidates),
    )


def _with_items(source: str, plan: Plan, texts: Sequence[str], glosses: Sequence[str]) -> str:
    """Returns the segment's translation, which has each of its items as often as it does."""
    unit, kinds = plan.unit, plan.kinds
    sentences, phrases = (
        zip(texts, unit.segments, strict=True),
        zip(glosses, unit.phrases, strict=True),
    )
    targets = [Target(conform(text, sentence.text, kinds)) for text, sentence in sentences]
    mended = {phrase: conform(gloss, phrase, kinds) for gloss, phrase in phrases}
    whole = conform(raw(assemble(unit, targets, mended).nodes), source, kinds)
    return as_one_line(in_source_order(whole, source))
