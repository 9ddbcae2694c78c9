"""Times one long document with target context, whose sentences must go one after another.

DEMPT_DATA=/path/to/data python -m benchmarks.target_context
"""

import argparse
import hashlib
import time

from benchmarks.speed.preparation import data_folder
from benchmarks.speed.report import machine
from dempt_jax import Translator, read_documents
from dempt_jax.text.plain_table import plain_table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backbone", default="HuggingFaceTB/SmolLM2-360M")
    parser.add_argument("--sentences", type=int, default=30)
    parser.add_argument("--policies", nargs="+", default=["shared", "disjoint", "sliding"])
    flags = parser.parse_args()
    sources, targets = (read_documents(data_folder() / f"valid.{side}") for side in ("fr", "en"))
    document = list(max(sources, key=len))[: flags.sentences]
    examples = zip(sources[0], targets[0], strict=True)
    translator = Translator.prompted(
        flags.backbone, "fr", "en", examples=examples, context="target"
    )
    rows = [["Policy", "Sentences/s", "Digest of the output"]]
    for policy in flags.policies:
        for _ in range(2):  # The first round compiles.
            started = time.perf_counter()
            output = translator.translate(document, context_policy=policy, raw=True)
        rate = len(document) / (time.perf_counter() - started)
        rows.append([policy, f"{rate:.2f}", hashlib.sha256(repr(output).encode()).hexdigest()[:8]])
    print(f"{machine()}\n\n{plain_table(rows)}", end="")


if __name__ == "__main__":
    main()
