"""Set up BlonDe or COMET, each in an environment of its own."""

from dempt_jax.cli.command import Parser, write_output
from dempt_jax.evaluation.tools import TOOLS, install


def main(parser: Parser, arguments: list[str]) -> None:
    parser.add_argument("name", choices=TOOLS)
    parser.add_argument(
        "requirements", nargs="*", default=[], help="more for pip, such as a version of torch"
    )
    flags = parser.parse_args(arguments)
    write_output(f"{TOOLS[flags.name]} is in {install(flags.name, flags.requirements)}\n")
