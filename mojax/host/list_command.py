"""`mojax list`."""

import inspect
from collections.abc import Sequence

from mojax.catalogue import METHODS
from mojax.host.cli import Parser
from mojax_envs import TASKS


def main(arguments: Sequence[str]) -> None:
    """Prints each method and each task, with a line about it."""
    Parser(prog="mojax list", description="Show the methods and the tasks.").parse_args(arguments)
    sections = {
        "methods": {name: method.summary for name, method in METHODS.items()},
        "tasks": {
            name: (inspect.getdoc(task) or "").split("\n")[0] for name, task in TASKS.items()
        },
    }
    width = max(map(len, [*METHODS, *TASKS]))
    for title, rows in sections.items():
        print(f"{title}:")
        for name, summary in rows.items():
            print(f"  {name:{width}}  {summary.rstrip('.')}")
