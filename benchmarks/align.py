"""Measures the sentence aligner: strict F1, what its scores are worth, and time by length."""

import argparse
import itertools
import random
import time
from collections.abc import Sequence

from benchmarks.align_data import MERGED, ROUGH, Case, disturb, news_commentary, text_berg
from dempt_jax.cli.align import DEFAULT_ENCODER
from dempt_jax.data.alignment.aligner import align_sentences
from dempt_jax.data.alignment.evidence import Embed
from dempt_jax.models.sentence_encoder import SentenceEncoder

_SURE = 0.9


def quality(cases: Sequence[Case], embed: Embed | None) -> str:
    """Scores links strictly: one is right only if it has exactly the true sentences.

    As in Vecalign's evaluation, precision counts omissions as links, and recall leaves them out.
    """
    true = {(n, *link) for n, case in enumerate(cases) for link in case.links}
    found = {
        (n, tuple(link.source), tuple(link.target)): link.score
        for n, case in enumerate(cases)
        for link in align_sentences(case.source, case.target, embed)
    }
    right = true & found.keys()
    true_pairs = {link for link in true if all(link[1:])}
    pairs = {link for link in found if all(link[1:])}
    precision, recall = len(right) / len(found), len(right & pairs) / len(true_pairs)
    sure = {link for link in pairs if found[link] >= _SURE}
    return (
        f"{len(true):,} links, F1 {2 * precision * recall / (precision + recall):.3f} "
        f"(precision {precision:.3f}, recall {recall:.3f}; "
        f"F1 with omissions in both {2 * len(right) / (len(true) + len(found)):.3f}); "
        f"{len(sure) / len(pairs):.1%} of pairs score {_SURE} or more, "
        f"and {len(sure & right) / max(len(sure), 1):.1%} of those are right"
    )


def timing(pair: str, count: int, embed: Embed | None) -> str:
    """Times one document of `count` pairs, and one of ten times as many, after a warm-up."""
    pairs = [*itertools.chain.from_iterable(news_commentary(pair, "train"))]
    if 10 * count > len(pairs):
        raise SystemExit(f"--sentences can be at most {len(pairs) // 10}.")
    seconds = []
    for size in (5, count, 10 * count):
        case = disturb(pairs[:size], MERGED, random.Random(0))
        started = time.perf_counter()
        align_sentences(case.source, case.target, embed)
        seconds.append(time.perf_counter() - started)
    _, short, long = seconds
    return f"{count:,} pairs {short:.2f} s, {10 * count:,} pairs {long:.2f} s: {long / short:.1f}x"


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.align", description=__doc__)
    parser.add_argument("measure", choices=["text-berg", "news", "time"])
    parser.add_argument("--pairs", nargs="+", default=["fr-en"], help="of News-Commentary")
    parser.add_argument("--split", default="test", choices=["train", "valid", "test"])
    parser.add_argument("--documents", type=int, help="take only the first so many")
    parser.add_argument("--rough", action="store_true", help="also splits, captions and misreading")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--sentences", type=int, default=100, help="in the shorter timed document")
    parser.add_argument("--encoder", default=DEFAULT_ENCODER, help="or none")
    args = parser.parse_args()
    embed = None if args.encoder == "none" else SentenceEncoder(args.encoder)
    if args.measure == "text-berg":
        print(f"Text+Berg: {quality([text_berg()], embed)}")
        return
    for pair in args.pairs:
        if args.measure == "time":
            print(f"{pair}: {timing(pair, args.sentences, embed)}", flush=True)
        else:
            rng, rates = random.Random(args.seed), ROUGH if args.rough else MERGED
            documents = news_commentary(pair, args.split)[: args.documents]
            cases = [disturb(document, rates, rng) for document in documents]
            print(f"{pair} {args.split}: {quality(cases, embed)}", flush=True)


if __name__ == "__main__":
    main()
