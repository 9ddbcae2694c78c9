"""Joins the records of a segment's sentences, and puts its protected items back."""

import collections
import functools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from dempt_jax.backends.interface import Place
from dempt_jax.markup.assembly import Target, assemble
from dempt_jax.markup.nodes import raw
from dempt_jax.text.annotations import Annotation
from dempt_jax.text.documents import annotation_for, as_one_line, line_of
from dempt_jax.text.protected import Syntaxes, conform, escaped, find_items, in_source_order
from dempt_jax.text.syntax.access_keys import with_key
from dempt_jax.text.syntax.spans import apart_from_letters
from dempt_jax.translation.checks import Checks, attribute_flags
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
        own = [found[place] for place in plan.sentences]
        record = _joined(document[s], annotation_for(document, s), plan, own, glosses, checks)
        return d, s, replace(record, file=document.file, line=line_of(document, s))

    yield from (whole(segment) for segment in prepared.plans if not missing[segment])
    for d, s, record in sentences:
        found[place := Place(d, s)] = record
        for segment in owners[place]:
            missing[segment] -= 1
            if not missing[segment]:
                yield whole(segment)


def _joined(
    source: str,
    annotation: Annotation,
    plan: Plan,
    sentences: Sequence[Record],
    glosses: Sequence[str],
    checks: Checks,
) -> Record:
    if all(record.origin == "copied" for record in sentences):
        copy = Record(source=source, translation=as_one_line(source), origin="copied")
        return replace(copy, confidence=1.0, flags=attribute_flags(plan.items, annotation))
    if not plan.items and not plan.access_key and len(sentences) == 1:
        return sentences[0]
    written = functools.partial(_with_items, plan, annotation.syntaxes, glosses)
    translation = written([record.translation for record in sentences])
    candidates = []
    for nth in zip(*(record.candidates for record in sentences), strict=False):
        logprobs = [candidate.logprob for candidate in nth if candidate.logprob is not None]
        text = written([candidate.translation for candidate in nth])
        candidates.append(Candidate(text, sum(logprobs) if logprobs else None))
    # A sentence's flag stays even if the whole passes: a lost placeholder's place is a guess.
    failed = {*checks.flags(source, translation, annotation=annotation)}
    failed = failed.union(attribute_flags(plan.items, annotation), *(r.flags for r in sentences))
    known = [record.confidence for record in sentences if record.confidence is not None]
    return Record(
        source=source,
        translation=translation,
        confidence=min(known, default=None),
        flags=tuple(flag for flag in FLAGS if flag in failed),
        candidates=tuple(candidates),
    )


def _with_items(
    plan: Plan, syntaxes: Syntaxes, glosses: Sequence[str], texts: Sequence[str]
) -> str:
    """Returns the segment's translation, which has each of its items as often as it does."""
    unit, kinds = plan.unit, {item.kind for item in plan.items}

    def mended(translation: str, source: str) -> str:
        return conform(translation, source, kinds, syntaxes)

    sentences = zip(texts, unit.segments, strict=True)
    targets = [Target(mended(text, sentence.text)) for text, sentence in sentences]
    by_phrase = {p: mended(gloss, p) for gloss, p in zip(glosses, unit.phrases, strict=True)}
    nodes = assemble(unit, targets, by_phrase).nodes
    whole = raw(nodes, lambda new: escaped(new.text, plan.items, syntaxes))
    whole = in_source_order(mended(whole, plan.source), plan.source, syntaxes)
    whole = apart_from_letters(whole, find_items(whole, syntaxes))
    if plan.access_key and whole:
        whole = with_key(whole, find_items(whole, syntaxes), plan.access_key)
    return as_one_line(whole)
