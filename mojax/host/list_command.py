"""`mojax list`. Its text is a file, since importing the methods would take most of a second."""

from collections.abc import Sequence
from pathlib import Path

from mojax.host.cli import Parser


def main(arguments: Sequence[str]) -> None:
    """Prints each method and each task, with a line about it."""
    Parser(prog="mojax list", description="Show the methods and the tasks.").parse_args(arguments)
    print(Path(__file__).with_name("list.txt").read_text(encoding="utf-8"), end="")
