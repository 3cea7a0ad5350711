"""Tasks by name."""

import dataclasses
import functools
import hashlib
import importlib
import inspect
import runpy
import sys
import typing
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal

from mojax.checks import check_shapes
from mojax.errors import InputError, require_known
from mojax.types import Environment, Task
from mojax_envs import (
    calibration,
    classic,
    deep_sea_treasure,
    fruit_tree,
    lunar_lander,
    minecart,
    resource_gathering,
    robot_ports,
    robots,
)

Factory = Callable[..., Environment]

TASKS: Mapping[str, Factory] = {
    "pendulum": classic.pendulum,
    "lunar-lander": lunar_lander.lunar_lander,
    "hopper-2d": robots.hopper_2d,
    "hopper-3d": robots.hopper_3d,
    "hopper-5d": robots.hopper_5d,
    "halfcheetah-2d": robots.halfcheetah_2d,
    "walker-2d": robots.walker_2d,
    "ant-2d": robots.ant_2d,
    "ant-3d": robots.ant_3d,
    "dst-2d": deep_sea_treasure.dst_2d,
    "drag-runner": calibration.drag_runner,
    "three-levers": calibration.three_levers,
    "deep-sea-treasure-v0": deep_sea_treasure.deep_sea_treasure,
    "deep-sea-treasure-concave-v0": deep_sea_treasure.deep_sea_treasure_concave,
    "fruit-tree-v0": fruit_tree.fruit_tree,
    "resource-gathering-v0": resource_gathering.resource_gathering,
    "minecart-v0": minecart.minecart,
    "mo-mountaincarcontinuous-v0": classic.mountain_car,
    "mo-lunar-lander-v3": lunar_lander.mo_lunar_lander,
    "mo-lunar-lander-continuous-v3": lunar_lander.mo_lunar_lander_continuous,
    "mo-halfcheetah-v5": robot_ports.halfcheetah,
    "mo-hopper-v5": robot_ports.hopper,
    "mo-hopper-2obj-v5": robot_ports.hopper_2obj,
    "mo-walker2d-v5": robot_ports.walker,
    "mo-ant-2obj-v5": robot_ports.ant_2obj,
}


def make(name: str, /, **options: Any) -> Task:
    """Returns a task.

    Args:
        name: A key of `TASKS`, or `path/to/file.py:function` or `module:function` for a function
            that returns an environment.
        **options: Arguments of that function, such as `physics`.
    """
    return build(name, factory(name), options)


def factory(name: str) -> Factory:
    """Finds the function that builds the task `name`."""
    source, colon, function = name.rpartition(":")
    if not colon:
        require_known("task", name, TASKS)
        return TASKS[name]
    names = _run_file(Path(source)) if source.endswith(".py") else _import(source)
    functions = [key for key, value in names.items() if callable(value) and key[:2] != "__"]
    require_known(f"function in {source}", function, functions)
    return names[function]


def build(name: str, factory: Factory, options: Mapping[str, Any]) -> Task:
    """Calls a task's factory, and records the name, the options and the source in its spec."""
    signature = inspect.signature(factory)
    try:
        signature.bind(**options)
    except TypeError as error:
        raise InputError(f"task {name} {error}") from None
    for key, parameter in signature.parameters.items():
        if key in options and typing.get_origin(parameter.annotation) is Literal:
            require_known(key, options[key], typing.get_args(parameter.annotation))
        elif isinstance(parameter.default, bool) and options.get(key, True) not in (True, False):
            raise InputError(f"{key} must be true or false, got {options[key]!r}")
    env = _built_in(name, **options) if name in TASKS else factory(**options)
    check_shapes(env)
    spec = dataclasses.replace(env.spec, name=name, options=options, source_hash=_source_hash(name))
    return Task(spec, env.reset, env.step)


def _source_hash(name: str) -> str:
    source = name.rpartition(":")[0] or TASKS[name].__module__
    path = Path(source if source.endswith(".py") else inspect.getfile(sys.modules[source]))
    return hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest()


@functools.cache
def _built_in(name: str, /, **options: Any) -> Environment:
    """The same object each time, so that programs compiled for it are found again."""
    return TASKS[name](**options)


def _run_file(path: Path) -> Mapping[str, Any]:
    if not path.is_file():
        raise InputError(f"there is no file {path}")
    # As when Python runs a script, the file can import its neighbours.
    if (folder := str(path.resolve().parent)) not in sys.path:
        sys.path.append(folder)
    return runpy.run_path(str(path))


def _import(module: str) -> Mapping[str, Any]:
    if not all(part.isidentifier() for part in module.split(".")):
        raise InputError(f"{module!r} is neither a .py file nor the name of a module")
    try:
        return vars(importlib.import_module(module))
    except ModuleNotFoundError as error:
        raise InputError(f"cannot import {module}: {error}") from None
