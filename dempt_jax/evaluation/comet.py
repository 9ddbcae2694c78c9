"""Computes COMET (Rei et al. 2022) with the program `comet-score`."""

import json
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dempt_jax.config.schema import Count
from dempt_jax.errors import DemptError
from dempt_jax.evaluation.compared_texts import Segments
from dempt_jax.evaluation.significance import Measured
from dempt_jax.evaluation.tools import call, find_tool
from dempt_jax.reporting import log
from dempt_jax.text.documents import as_one_line

#: The rough size in UTF-8, for most scripts, of the 512 tokens that COMET reads.
_MAX_BYTES = 2000
_WITH_REFERENCES, _WITHOUT_REFERENCES = "Unbabel/wmt22-comet-da", "Unbabel/wmt22-cometkiwi-da"
_USES_CUDA = "import sys, torch; sys.exit(not torch.cuda.is_available())"


@dataclass(frozen=True)
class Comet:
    """The settings with which `comet-score` runs."""

    #: A Hugging Face id, or a checkpoint file. The default depends on whether there are references.
    model: str | None = None
    #: `None` is one GPU if COMET's PyTorch can use any, else the CPU.
    gpus: Count | None = None

    def measure(self, segments: Segments) -> Measured:
        """Scores the systems. With several references, a segment's score is the mean over them."""
        assert segments.source is not None
        model = self.model or (_WITH_REFERENCES if segments.references else _WITHOUT_REFERENCES)
        references = [[reference] for reference in segments.references] or [[]]
        triples = [
            [list(zip(segments.source, system, *own, strict=True)) for own in references]
            for system in segments.hypotheses
        ]
        distinct = list(dict.fromkeys(t for system in triples for row in system for t in row))
        if long := sum(max(len(text.encode()) for text in t) > _MAX_BYTES for t in distinct):
            log.warning(f"COMET reads only 512 tokens of a text, and about {long} are longer.")
        scores = dict(zip(distinct, self._scores(model, distinct), strict=True))
        means = [np.mean([[scores[t] for t in row] for row in system], 0) for system in triples]
        return Measured(
            [float(values.mean()) for values in means],
            [np.stack([values, np.ones_like(values)], 1) for values in means],
            lambda sums: sums[0] / sums[1],
            f"nrefs:{len(segments.references)}|model:{model}",
        )

    def _scores(self, model: str, triples: list[tuple[str, ...]]) -> list[float]:
        """Runs `comet-score` once on all (source, translation, reference), or pairs without one."""
        program = find_tool("comet")
        gpus = _default_gpus(program) if self.gpus is None else self.gpus
        with tempfile.TemporaryDirectory() as name:
            folder, command = Path(name), [program, f"--model={model}"]
            columns = zip(*triples, strict=True)
            for flag, texts in zip(
                ("sources", "translations", "references"), columns, strict=False
            ):
                (folder / flag).write_text("".join(f"{as_one_line(t)}\n" for t in texts), "utf-8")
                command += [f"--{flag}", str(folder / flag)]
            command += [f"--gpus={gpus}", f"--to_json={folder / 'scores'}"]
            log.info(f"COMET is scoring {len(triples):,} translations ...")
            call("comet-score", [*command, "--quiet", "--only_system"])
            (records,) = json.loads((folder / "scores").read_bytes()).values()
        if len(records) != len(triples):
            raise DemptError(f"comet-score gave {len(records)} scores for {len(triples)} segments.")
        return [record["COMET"] for record in records]


def _default_gpus(program: str) -> int:
    """Returns 1 if this `comet-score` can use an NVIDIA GPU. It warns if one is there in vain."""
    if not _succeeds("nvidia-smi", "-L"):
        return 0
    python = shutil.which("python", path=Path(program).resolve().parent)
    if python and _succeeds(python, "-I", "-c", _USES_CUDA):
        return 1
    log.warning(
        "COMET runs on the CPU, as no PyTorch that can use this machine's GPU was found beside "
        f"{program}. Install a CUDA build that suits the driver there, or give --comet-gpus."
    )
    return 0


def _succeeds(*command: str) -> bool:
    try:
        return subprocess.run(command, capture_output=True, check=False).returncode == 0
    except OSError:
        return False
