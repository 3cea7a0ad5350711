"""From flags to a trainer: what `mojax train` and `mojax bench` share."""

import argparse
import contextlib
import inspect
import itertools
import os
import re
import sys
import typing
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from mojax import methods
from mojax.errors import InputError, require_known
from mojax.host.cli import Parser
from mojax.training import Trainer
from mojax_envs import registry

DEFAULTS: dict[str, Any] = {"method": "assimilation", "task": "pendulum", "preset": "default"}


def parser(command: str, description: str) -> Parser:
    """Returns a parser of METHOD, TASK and the flags that choose how and where they run."""
    parser = Parser(
        prog=f"mojax {command}",
        usage=f"mojax {command} [METHOD TASK] [flags]",
        description=f"{description} A task's own arguments are flags too.",
        argument_default=argparse.SUPPRESS,
    )
    add = parser.add_argument
    add("method", nargs="?", metavar="METHOD", help="from `mojax list` (assimilation)")
    add(
        "task",
        nargs="?",
        metavar="TASK",
        help="from `mojax list`, file.py:function or module:function (pendulum)",
    )
    add("--preset", metavar="default|paper", help="the method as tuned here, or as published")
    add("--physics", metavar="brax|mujoco|mjx", help="what simulates a robot")
    add("--platform", choices=["cpu", "gpu", "tpu"], help="fail if there is no such device")
    return parser


def parse(parser: Parser, arguments: Sequence[str]) -> dict[str, Any]:
    """Returns the flags that were given, after adding one for each setting that has none yet."""
    group = parser.add_argument_group(
        "settings", "Defaults depend on the method, the task and the steps."
    )
    recipes = [recipe for method in methods.METHODS.values() for recipe in method.presets.values()]
    for field in {field.name: field for recipe in recipes for field in recipe.fields()}.values():
        is_list = typing.get_origin(field.type) is tuple
        choices = ["true", "false"] if field.type is bool else typing.get_args(field.type)
        with contextlib.suppress(argparse.ArgumentError):
            group.add_argument(
                "--" + field.name.replace("_", "-"),
                type=value,
                nargs="+" if is_list else "?" if field.type is bool else None,
                const=True if field.type is bool else None,
                metavar="N" if is_list or not choices else "|".join(choices),
                help=field.metadata["description"],
            )
    # Any other flag may be the task's. It is checked once the task is known.
    for after, word in enumerate(arguments, 1):
        numbers = list(itertools.takewhile(re.compile(r"-?\.?\d").match, arguments[after:]))
        count: Any = {"nargs": "+"} if len(numbers) > 1 else {"nargs": "?", "const": "true"}
        if re.match(r"--\w", word):
            with contextlib.suppress(argparse.ArgumentError):
                parser.add_argument(word.partition("=")[0], help=argparse.SUPPRESS, **count)
    flags = vars(parser.parse_intermixed_args(arguments))
    if ("method" in flags) != ("task" in flags):
        raise InputError("give both METHOD and TASK, or neither; `mojax list` shows them")
    return flags


def trainer(chosen: Mapping[str, Any], typed: Collection[str]) -> Trainer:
    """Builds what `chosen` describes, as a config file would. Those `typed` came from flags."""
    chosen = DEFAULTS | dict(chosen)
    method, task, preset = (chosen.pop(name) for name in DEFAULTS)
    options = dict(chosen.pop("options", {}))
    known = [field.name for field in methods.recipe_for(method, preset).fields()]
    factory = task_factory(task)
    parameters = inspect.signature(factory).parameters
    for name in list(chosen):
        require_known("setting", name, [*known, *parameters])
        if name in known and name in parameters and name in typed:
            raise InputError(f"{name} is a setting and an argument of {task}; rename the argument")
        if name not in known:
            given = chosen.pop(name)
            options[name] = _argument(parameters[name], given) if name in typed else given
    return methods.make(method, registry.build(task, factory, options), preset=preset, **chosen)


def task_factory(task: str) -> registry.Factory:
    """`module:function` also finds a module in the working directory, as `python -m` would."""
    sys.path.append(os.getcwd())
    return registry.factory(task)


def _argument(parameter: inspect.Parameter, given: Any) -> Any:
    """A task's argument. Its annotation or its default says if it is text, or a list."""
    # A flag that another method has as a setting is already parsed.
    text = ",".join(map(str, given)) if isinstance(given, list) else str(given)
    kinds = {typing.get_origin(parameter.annotation), parameter.annotation, type(parameter.default)}
    if isinstance(given, list) or kinds & {tuple, list, Sequence}:
        return tuple(map(value, text.split(",")))
    return text if str in kinds else value(text)


def value(text: str) -> Any:
    """A number, true or false, or else text."""
    for kind in (int, float):
        with contextlib.suppress(ValueError):
            return kind(text)
    return {"true": True, "false": False}.get(text.lower(), text)
