"""The process of one part: it calls the entry, and writes the outcome into the part's folder."""

import json
import logging
import logging.handlers
import pkgutil
import sys
import traceback
from pathlib import Path
from typing import Any

from benchmarks.accelerator.job import Failed, Job, Skipped

OUTCOME = "outcome.json"
#: Every run here leaves validation out, to save time.
_EXPECTED_WARNING = "There is no validation set"


def call(entry: str, job: Job, options: dict[str, Any]) -> dict[str, Any]:
    """Runs an entry, and returns its status with its figures or the reason for having none."""
    try:
        return {"status": "passed", "figures": pkgutil.resolve_name(entry)(job, **options)}
    except Skipped as error:
        return {"status": "skipped", "reason": str(error)}
    except Failed as error:
        return {"status": "failed", "reason": str(error), "figures": error.figures}
    except Exception as error:
        traceback.print_exc()
        return {"status": "failed", "reason": f"{type(error).__name__}: {error}"}


def main() -> None:
    request = json.loads(sys.argv[1])
    job = Job(Path(request["folder"]), request["tiny"])
    # A warning may say that a slower path was taken, which changes how the figures are to be read.
    warnings = logging.handlers.BufferingHandler(sys.maxsize)
    warnings.setLevel(logging.WARNING)
    logging.getLogger("dempt_jax").addHandler(warnings)
    outcome = call(request["entry"], job, request["options"])
    messages = {record.getMessage() for record in warnings.buffer}
    outcome["warnings"] = sorted(m for m in messages if not m.startswith(_EXPECTED_WARNING))
    (job.folder / OUTCOME).write_text(json.dumps(outcome))


if __name__ == "__main__":
    main()
