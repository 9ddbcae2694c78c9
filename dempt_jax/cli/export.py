"""Write an mt_lora, mt_pt or cmt_pt model as a PEFT adapter, or the server's approvals as TMX."""

from pathlib import Path

from dempt_jax.artifacts.settings import locate_model
from dempt_jax.cli.command import Parser
from dempt_jax.cli.model_flags import BACKBONE_HELP, MODEL_HELP
from dempt_jax.errors import DemptError
from dempt_jax.files import as_path
from dempt_jax.formats.common.stream import Stream
from dempt_jax.formats.registry import detect_upload
from dempt_jax.formats.review.approvals import as_tmx, read_approved
from dempt_jax.outputs import Outputs
from dempt_jax.reporting import log


def main(parser: Parser, arguments: list[str]) -> None:
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument("--model", metavar="DIR", help=MODEL_HELP)
    what.add_argument("--store", metavar="FILE", help="the file in which `serve` keeps reviews")
    meaning = "a folder for the adapter, or a .tmx file"
    parser.add_argument("--output", required=True, type=as_path, metavar="PATH", help=meaning)
    parser.add_argument("--backbone", metavar="NAME", help=BACKBONE_HELP)
    parser.add_overwrite_flag()
    flags = parser.parse_args(arguments)
    if flags.store:
        _export_approvals(flags.store, flags.output, flags.overwrite)
        return

    from dempt_jax.artifacts.peft import export_peft

    export_peft(locate_model(flags.model), flags.output, flags.backbone, flags.overwrite)


def _export_approvals(store: str, output: Path, overwrite: bool) -> None:
    if output.suffix.lower() != ".tmx":
        raise DemptError("A store is exported as TMX, so --output must end in .tmx.")
    outputs = Outputs(files=[output], inputs=[as_path(store)], overwrite=overwrite)
    runs = read_approved(Stream(store), detect_upload)
    content = as_tmx(runs)
    if not runs and not overwrite and output.exists() and output.read_bytes() != content:
        raise DemptError(
            f"{store} has no approved sentences, so {output} would be emptied. Name another "
            "output, or give --overwrite."
        )
    with outputs.writing() as stage:
        stage.write(output, content)
    log.info(f"Wrote {sum(len(run.rows) for run in runs)} approved pair(s) to {output}.")
