"""The `mojax` command. Exit status: 0 finished, 1 failed, 2 bad input, 128 + the signal stopped."""

import argparse
import importlib
import importlib.metadata
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

# Each command is a module with `main(arguments)`, imported only when it runs.
_COMMANDS = {
    "train": ("mojax.host.train_command", "train a front of policies and save it"),
    "list": ("mojax.host.list_command", "show the methods and the tasks"),
}


class Parser(argparse.ArgumentParser):
    """Reports bad input in one line, without the usage text."""

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"mojax: {message}\n")


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs a command, and returns its exit status."""
    arguments = sys.argv[1:] if arguments is None else arguments
    parser = Parser(prog="mojax", description="Multi-objective reinforcement learning in JAX.")
    parser.add_argument("--version", action="version", version=importlib.metadata.version("mojax"))
    commands = parser.add_subparsers(dest="command", required=True, metavar="{train,list}")
    for name, (_, summary) in _COMMANDS.items():
        commands.add_parser(name, help=summary)
    module, _ = _COMMANDS[parser.parse_args(arguments[:1]).command]

    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        return _guarded(module, arguments[1:])
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    finally:
        signal.signal(signal.SIGTERM, previous)


def _guarded(module: str, arguments: Sequence[str]) -> int:
    from mojax.types import InputError, TrainingError

    try:
        importlib.import_module(module).main(arguments)
    except (InputError, TrainingError) as error:
        # JAX adds a note about its stack frames to `error`, and `str` leaves that out.
        print("mojax:", " ".join(str(error).split()), file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    return 0
