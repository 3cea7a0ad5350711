"""`mojax train`."""

import argparse
import contextlib
import inspect
import itertools
import os
import re
import sys
import typing
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mojax import methods
from mojax.host import config, devices, jobs
from mojax.host.cli import Parser
from mojax.host.runner import run
from mojax.training import Trainer
from mojax.types import InputError, require_known
from mojax_envs import registry

_DEFAULTS: dict[str, Any] = {
    "method": "assimilation",
    "task": "pendulum",
    "preset": "default",
    "seed": 0,
}
_RUN_FLAGS = "out", "seeds", "sweep", "resume", "checkpoint_seconds"
_CLUSTER_FLAGS = "distributed", "coordinator", "processes", "process_id"


def main(arguments: Sequence[str]) -> None:
    """Trains what the flags, then the config file, then the defaults describe."""
    parser = _parser(arguments)
    flags = vars(parser.parse_intermixed_args(arguments))
    if ("method" in flags) != ("task" in flags):
        raise InputError("give both METHOD and TASK, or neither; `mojax list` shows them")
    own = {name: flags.pop(name) for name in _RUN_FLAGS if name in flags}
    if "sweep" in own:
        own["sweep"] = _sweep(own["sweep"], flags)
    cluster = {name: flags.pop(name) for name in _CLUSTER_FLAGS if name in flags}
    if "out" not in own and (cluster or "resume" in own):
        raise InputError(f"--{min(cluster, default='resume').replace('_', '-')} needs --out")
    platform = flags.pop("platform", None)
    written = config.read(flags.pop("config")) if "config" in flags else {}
    if "steps" in flags and written.get("schedule_steps") == written.get("steps"):
        written.pop("schedule_steps", None)  # it followed the old budget, and follows the new
    saved = _saved(own, (_DEFAULTS | written | flags)["seed"]) if "resume" in own else {}
    chosen: dict[str, Any] = _DEFAULTS | saved | written | flags
    for name in ("method", "preset", "task"):
        if saved.get(name, chosen[name]) != chosen[name]:
            raise InputError(
                f"{own['out']} was trained with {name} = {saved[name]}, not {chosen[name]}"
            )
    options = saved.get("options", {}) | chosen.pop("options", {})
    method, task, preset, seed = (chosen.pop(name) for name in _DEFAULTS)

    known = [field.name for field in methods.recipe_for(method, preset).fields()]
    devices.start(platform, **cluster)
    sys.path.append(os.getcwd())  # `module:function` finds a module here, as `python -m` would
    factory = registry.factory(task)
    parameters = inspect.signature(factory).parameters
    for name in list(chosen):
        require_known("setting", name, [*known, *parameters])
        if name in known and name in parameters and name in flags:
            raise InputError(f"{name} is a setting and an argument of {task}; rename the argument")
        if name not in known:
            value = chosen.pop(name)
            options[name] = _argument(parameters[name], value) if name in flags else value

    env = registry.build(task, factory, options)
    trainer = methods.make(method, env, preset=preset, **chosen)
    run(trainer, seed, own.pop("out", None) or _new_directory(trainer), **own)


def _saved(own: Mapping[str, Any], seed: int) -> dict[str, Any]:
    """The settings of the run that is being resumed, or of the first of its batch."""
    folders = [folder for *_, folder in jobs.grid(seed, own.get("seeds"), own.get("sweep", {}))]
    files = (own["out"] / folder / "config.toml" for folder in folders)
    saved = next((config.read(file) for file in files if file.is_file()), {})
    if "seeds" in own:
        saved.pop("seed", None)
    return saved


def _sweep(words: Sequence[str], flags: Mapping[str, Any]) -> dict[str, list[Any]]:
    pairs = [word.partition("=") for word in words]
    sweep = {name.replace("-", "_"): list(map(_value, text.split(","))) for name, _, text in pairs}
    if len(sweep) < len(words) or sweep.keys() & flags:
        raise InputError("a setting that --sweep names is given twice")
    return sweep


def _parser(arguments: Sequence[str]) -> Parser:
    parser = Parser(
        prog="mojax train",
        usage="mojax train [METHOD TASK] [flags]",
        description="Train a front of policies and save it. A task's own arguments are flags too.",
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
    )
    parser._negative_number_matcher = re.compile(r"-\.?\d")  # so that -1e3 is not taken for a flag
    add = parser.add_argument
    add("method", nargs="?", metavar="METHOD", help="from `mojax list` (assimilation)")
    add(
        "task",
        nargs="?",
        metavar="TASK",
        help="from `mojax list`, file.py:function or module:function (pendulum)",
    )
    add("--out", type=Path, metavar="DIR", help="the run directory (a new one under runs/)")
    add("--seed", type=_value, metavar="N", help="the seed (0)")
    add("--seeds", type=_value, metavar="K", help="train K seeds in one program, into DIR/seed-N")
    add("--sweep", action="append", metavar="SETTING=A,B", help="train each value in that program")
    add("--resume", action="store_true", help="carry on in --out, or start if it holds no run")
    add("--checkpoint-seconds", type=_value, metavar="N", help="time between checkpoints (60)")
    add("--preset", metavar="default|paper", help="the method as tuned here, or as published")
    add("--physics", metavar="brax|mujoco|mjx", help="what simulates a robot")
    add("--platform", choices=["cpu", "gpu", "tpu"], help="fail if there is no such device")
    add("--config", type=Path, metavar="FILE.toml", help="read settings from a file; flags win")

    add = parser.add_argument_group("several hosts", "Run the same command on each.").add_argument
    add("--distributed", action="store_true", help="find the others, on Slurm or a TPU pod")
    add("--coordinator", metavar="HOST:PORT", help="or else: where process 0 listens")
    add("--processes", type=int, metavar="N", help="how many there are")
    add("--process-id", type=int, metavar="N", help="which one this is, from 0")

    group = parser.add_argument_group(
        "settings", "Defaults depend on the method, the task and the steps."
    )
    recipes = [recipe for method in methods.METHODS.values() for recipe in method.presets.values()]
    for field in {field.name: field for recipe in recipes for field in recipe.fields()}.values():
        is_list = typing.get_origin(field.type) is tuple
        choices = ["true", "false"] if field.type is bool else typing.get_args(field.type)
        group.add_argument(
            "--" + field.name.replace("_", "-"),
            type=_value,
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
    return parser


def _argument(parameter: inspect.Parameter, given: Any) -> Any:
    """A task's argument. Its annotation or its default says if it is text, or a list."""
    # A flag that another method has as a setting is already parsed.
    text = ",".join(map(str, given)) if isinstance(given, list) else str(given)
    kinds = {typing.get_origin(parameter.annotation), parameter.annotation, type(parameter.default)}
    if isinstance(given, list) or kinds & {tuple, list, Sequence}:
        return tuple(map(_value, text.split(",")))
    return text if str in kinds else _value(text)


def _value(text: str) -> Any:
    """A number, true or false, or else text."""
    for kind in (int, float):
        with contextlib.suppress(ValueError):
            return kind(text)
    return {"true": True, "false": False}.get(text.lower(), text)


def _new_directory(trainer: Trainer) -> Path:
    task = re.sub(r"[^\w-]+", "-", trainer.env.spec.name.rpartition(":")[-1])
    paths = (Path("runs", f"{task}-{trainer.method}-{n}") for n in itertools.count(1))
    return next(path for path in paths if not path.exists())
