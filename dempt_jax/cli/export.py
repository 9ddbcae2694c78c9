"""Write an mt_lora, mt_pt or cmt_pt model as a PEFT adapter, or the server's approvals as TMX."""

from dempt_jax.artifacts.settings import locate_model
from dempt_jax.cli.command import Parser
from dempt_jax.cli.model_flags import BACKBONE_HELP, MODEL_HELP
from dempt_jax.errors import DemptError
from dempt_jax.files import as_path, check_output, write_whole
from dempt_jax.formats.common.stream import Stream
from dempt_jax.formats.review_store import as_tmx, read_approved
from dempt_jax.reporting import log


def main(parser: Parser, arguments: list[str]) -> None:
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument("--model", metavar="DIR", help=MODEL_HELP)
    what.add_argument("--store", metavar="FILE", help="the file in which `serve` keeps reviews")
    meaning = "a folder for the adapter, or a .tmx file"
    parser.add_argument("--output", required=True, type=as_path, metavar="PATH", help=meaning)
    parser.add_argument("--backbone", metavar="NAME", help=BACKBONE_HELP)
    flags = parser.parse_args(arguments)
    if flags.store:
        if flags.output.suffix.lower() != ".tmx":
            raise DemptError("A store is exported as TMX, so --output must end in .tmx.")
        check_output(flags.output, [as_path(flags.store)])
        runs = read_approved(Stream(flags.store))
        write_whole(flags.output, as_tmx(runs))
        log.info(f"Wrote {sum(len(run.pairs) for run in runs)} approved pair(s) to {flags.output}.")
        return

    from dempt_jax.artifacts.peft import export_peft

    export_peft(locate_model(flags.model), flags.output, flags.backbone)
