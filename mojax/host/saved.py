"""What `mojax eval`, `render` and `export` share: a saved run's task, and a choice of points."""

import argparse
from pathlib import Path
from typing import Any

from mojax.errors import InputError
from mojax.host import config, flags
from mojax.host.cli import Parser, number
from mojax.policy import Policy
from mojax.types import Task
from mojax_envs import registry

_ANY = number(float, -1e38, 1e38)


def parser(command: str, description: str, *, plays: bool) -> Parser:
    """Returns a parser of DIR and of a choice of points. One that `plays` them needs the task."""
    parser = Parser(prog=f"mojax {command}", description=description)
    add, many = parser.add_argument, {"nargs": "+", "default": []}
    add("directory", type=Path, metavar="DIR", help="a run directory")
    rows: Any = many | {"action": "extend", "type": int, "metavar": "I"}
    add("--points", "--point", **rows, help="rows of front.csv")
    weights: Any = many | {"action": "append", "type": _ANY, "metavar": "W"}
    add("--preference", **weights, help="the point for these weights; it may be repeated")
    add("--maximize", metavar="NAME", help="the point that is best in this objective")
    floors: Any = many | {"action": "extend", "type": _floor, "metavar": "NAME=X"}
    add("--at-least", **floors, help="among those that reach these returns")
    if plays:
        add(
            "--seed", type=number(int, 0, 2**32 - 1), default=0, metavar="N", help="of episodes (0)"
        )
        add("--task", help="the task, if it has moved or was built in Python (the run's own)")
        add("--physics", metavar="brax|mujoco|mjx", help="what simulates a robot (the run's own)")
        add("--platform", choices=["cpu", "gpu", "tpu"], help="fail if there is no such device")
    return parser


def chosen(policy: Policy, given: argparse.Namespace) -> list[tuple[int, str]]:
    """Returns each row that the flags choose, and how it was chosen if not by its number."""
    count = len(policy.front.returns)
    if outside := [point for point in given.points if not -count <= point < count]:
        raise InputError(f"point {outside[0]} is not on this front of {count} points")
    if given.at_least and given.maximize is None:
        raise InputError("--at-least needs --maximize")
    rows = [(point % count, "") for point in given.points]
    for weights in given.preference:
        rows.append((int(policy.index(weights)), "weights " + " ".join(f"{w:g}" for w in weights)))
    if given.maximize is not None:
        rows.append((policy.select(given.maximize, dict(given.at_least)), f"most {given.maximize}"))
    return rows


def task(policy: Policy, given: argparse.Namespace) -> Task:
    """Builds the run's task again, with the arguments that it had."""
    saved = config.parse(given.directory / "config.toml")
    name, options = given.task or saved["task"], saved.get("options", {})
    if name not in registry.TASKS and ":" not in name and not given.task:
        raise InputError(
            f"{given.directory}'s task was built in Python; give --task FILE.py:FUNCTION"
        )
    options |= {"physics": given.physics} if given.physics else {}
    env = registry.build(name, flags.task_factory(name), options)
    policy.require_fit(env.spec)
    return env


def _floor(text: str) -> tuple[str, float]:
    name, _, least = text.rpartition("=")
    return name, _ANY(least)
