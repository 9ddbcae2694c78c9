"""Write an mt_lora, mt_pt or cmt_pt model as a PEFT adapter."""

from dempt_jax.artifacts.settings import locate_model
from dempt_jax.cli.command import Parser
from dempt_jax.files import as_path


def main(arguments: list[str]) -> None:
    parser = Parser("export", __doc__)
    parser.add_argument(
        "--model",
        required=True,
        metavar="DIR",
        help="a model folder, a work folder or a Hugging Face repo id",
    )
    parser.add_argument(
        "--output", required=True, type=as_path, metavar="DIR", help="for the adapter"
    )
    parser.add_argument(
        "--backbone", metavar="NAME", help="the backbone's folder or id, if it has moved"
    )
    flags = parser.parse_args(arguments)

    from dempt_jax.artifacts.peft import export_peft

    export_peft(locate_model(flags.model), flags.output, flags.backbone)
