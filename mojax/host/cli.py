"""The `mojax` command. Exit status: 0 finished, 1 failed, 2 bad input, 128 + the signal stopped."""

import argparse
import contextlib
import gc
import importlib
import importlib.metadata
import io
import re
import signal
import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from mojax.errors import InputError, TrainingError

# Each command is a module with `main(arguments)`, imported only when it runs.
_COMMANDS = {
    "train": ("mojax.host.train_command", "train a front of policies and save it"),
    "list": ("mojax.host.list_command", "show the methods and the tasks"),
    "eval": ("mojax.host.eval_command", "score a run's policies on fresh episodes"),
    "compare": ("mojax.host.compare_command", "set methods side by side, over their seeds"),
    "render": ("mojax.host.render_command", "animate a run's policies"),
    "export": ("mojax.host.export_command", "save a run's policies for use without mojax"),
    "bench": ("mojax.host.bench_command", "measure the speed and memory of training"),
}


class Parser(argparse.ArgumentParser):
    """Reports bad input in one line, without the usage text."""

    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)
        self._negative_number_matcher = re.compile(r"-\.?\d")  # so that -1e3 is not a flag

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"mojax: {message}\n")


def number(kind: type, least: float, most: float) -> Callable[[str], Any]:
    """Returns the `type` of a flag that takes a number within bounds."""

    def parse(text: str) -> Any:
        with contextlib.suppress(ValueError):
            if least <= float(text) <= most and kind(float(text)) == float(text):
                return kind(float(text))
        whole = "whole " if kind is int else ""
        raise argparse.ArgumentTypeError(f"{text!r} is no {whole}number from {least} to {most}")

    return parse


def command() -> NoReturn:
    """`main` as a process. Imports and tracing make millions of objects that last, and looking
    through those for garbage, as they come and again at the exit, would take seconds."""
    gc.set_threshold(100_000)
    status = main()
    gc.freeze()
    sys.exit(status)


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs a command, and returns its exit status."""
    arguments = sys.argv[1:] if arguments is None else arguments
    parser = Parser(prog="mojax", description="Multi-objective reinforcement learning in JAX.")
    parser.add_argument("--version", action="version", version=importlib.metadata.version("mojax"))
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (_, summary) in _COMMANDS.items():
        commands.add_parser(name, help=summary)
    module, _ = _COMMANDS[parser.parse_args(arguments[:1]).command]

    if isinstance(sys.stdout, io.TextIOWrapper):  # a name may be beyond the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        importlib.import_module(module).main(arguments[1:])
    except (InputError, TrainingError) as error:
        # JAX adds a note about its stack frames to `error`, and `str` leaves that out.
        print("mojax:", " ".join(str(error).split()), file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    finally:
        signal.signal(signal.SIGTERM, previous)
    return 0
