"""Write an mt_lora, mt_pt or cmt_pt model as a PEFT adapter."""

from dempt_jax.artifacts.settings import locate_model
from dempt_jax.cli.command import Parser
from dempt_jax.cli.model_flags import BACKBONE_HELP, MODEL_HELP
from dempt_jax.files import as_path


def main(parser: Parser, arguments: list[str]) -> None:
    parser.add_argument("--model", required=True, metavar="DIR", help=MODEL_HELP)
    parser.add_argument(
        "--output", required=True, type=as_path, metavar="DIR", help="for the adapter"
    )
    parser.add_argument("--backbone", metavar="NAME", help=BACKBONE_HELP)
    flags = parser.parse_args(arguments)

    from dempt_jax.artifacts.peft import export_peft

    export_peft(locate_model(flags.model), flags.output, flags.backbone)
