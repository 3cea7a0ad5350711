"""`mojax train`."""

import argparse
import contextlib
import inspect
import itertools
import os
import re
import sys
import typing
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import joblib

from mojax import methods
from mojax.host import config
from mojax.host.cli import Parser
from mojax.host.runner import run
from mojax.training import Trainer
from mojax.types import InputError, require_known
from mojax_envs import registry

_DEFAULTS = {"method": "assimilation", "task": "pendulum", "preset": "default", "seed": 0}
_MOST_CPU_DEVICES = 64


def main(arguments: Sequence[str]) -> None:
    """Trains what the flags, then the config file, then the defaults describe."""
    parser = _parser(arguments)
    flags = vars(parser.parse_intermixed_args(arguments))
    if ("method" in flags) != ("task" in flags):
        raise InputError("give both METHOD and TASK, or neither; `mojax list` shows them")
    out, seeds, platform = (flags.pop(name, None) for name in ("out", "seeds", "platform"))
    written = config.read(flags.pop("config")) if "config" in flags else {}
    if "steps" in flags and written.get("schedule_steps") == written.get("steps"):
        written.pop(
            "schedule_steps", None
        )  # a schedule that followed the old budget follows the new
    options = written.pop("options", {})
    chosen: dict[str, Any] = _DEFAULTS | written | flags
    method, task, preset, seed = (chosen.pop(name) for name in _DEFAULTS)

    known = [field.name for field in methods.recipe_for(method, preset).fields()]
    _start_jax(platform)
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
    run(trainer, seed, out or _new_directory(trainer), seeds=seeds)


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
    add("--preset", metavar="default|paper", help="the method as tuned here, or as published")
    add("--physics", metavar="brax|mujoco|mjx", help="what simulates a robot")
    add("--platform", choices=["cpu", "gpu", "tpu"], help="fail if there is no such device")
    add("--config", type=Path, metavar="FILE.toml", help="read settings from a file; flags win")

    group = parser.add_argument_group(
        "settings", "Defaults depend on the method, the task and the steps."
    )
    recipes = [recipe for method in methods.METHODS.values() for recipe in method.presets.values()]
    for field in {field.name: field for recipe in recipes for field in recipe.fields()}.values():
        is_list = typing.get_origin(field.type) is tuple
        choices = ("true", "false") if field.type is bool else ()
        choices += typing.get_args(field.type) if not is_list else ()
        group.add_argument(
            "--" + field.name.replace("_", "-"),
            type=_value,
            nargs="+" if is_list else "?" if field.type is bool else None,
            const=True if field.type is bool else None,
            metavar="|".join(choices) or "N",
            help=field.metadata["description"],
        )
    # Any other flag may be the task's. It is checked once the task is known.
    for after, word in enumerate(arguments, 1):
        numbers = list(itertools.takewhile(re.compile(r"-?\.?\d").match, arguments[after:]))
        count: Any = {"nargs": "+"} if len(numbers) > 1 else {"nargs": "?", "const": "true"}
        if re.match(r"--\w", word):
            with contextlib.suppress(argparse.ArgumentError):
                add(word.partition("=")[0], help=argparse.SUPPRESS, **count)
    return parser


def _argument(parameter: inspect.Parameter, text: str | list[str]) -> Any:
    """A task's argument. Its annotation or its default says if it is text, or a list."""
    kinds = {typing.get_origin(parameter.annotation), parameter.annotation, type(parameter.default)}
    if isinstance(text, list) or kinds & {tuple, list, Sequence}:
        return tuple(map(_value, text if isinstance(text, list) else text.split(",")))
    return text if str in kinds else _value(text)


def _value(text: str) -> Any:
    """A number, true or false, or else text."""
    for kind in (int, float):
        with contextlib.suppress(ValueError):
            return kind(text)
    return {"true": True, "false": False}.get(text.lower(), text)


def _start_jax(platform: str | None) -> None:
    """Chooses the platform, and makes a device of each CPU core unless the user has set a count."""
    flags = os.environ.get("XLA_FLAGS", "")
    if jax.config.jax_num_cpu_devices < 0 and "host_platform_device_count" not in flags:  # type: ignore[attr-defined]
        jax.config.update("jax_num_cpu_devices", min(joblib.cpu_count(), _MOST_CPU_DEVICES))
    # By default XLA aborts when one core waits 40 s for another, as it may on a busy machine.
    patience = [
        f"--xla_cpu_collective_call_{kind}_timeout_seconds=86400"
        for kind in ("warn_stuck", "terminate")
    ]
    os.environ["XLA_FLAGS"] = " ".join([*patience, flags])
    if platform == "cpu":
        jax.config.update("jax_platforms", "cpu")
    if platform not in (None, jax.default_backend()):
        raise InputError(
            f"--platform {platform}, but JAX runs on the {jax.default_backend()}; "
            "the extras `cuda` and `tpu` install it for an accelerator"
        )


def _new_directory(trainer: Trainer) -> Path:
    task = re.sub(r"[^\w-]+", "-", trainer.env.spec.name.rpartition(":")[-1])
    paths = (Path("runs", f"{task}-{trainer.method}-{n}") for n in itertools.count(1))
    return next(path for path in paths if not path.exists())
