"""`config.toml`: everything that it takes to repeat a run."""

import json
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
import tomli_w

from mojax import settings
from mojax.errors import InputError
from mojax.networks import MLP
from mojax.training import Trainer
from mojax.types import Spec


def dumps(trainer: Trainer, seed: int) -> str:
    return tomli_w.dumps(describe(trainer, seed))


def describe(trainer: Trainer, seed: int) -> dict[str, Any]:
    """Returns the method, the task, the seed and every resolved setting, as TOML would."""
    spec = trainer.env.spec
    config: dict[str, Any] = {
        "method": trainer.method,
        "preset": trainer.preset,
        "task": spec.name,
        "seed": seed,
    }
    network = trainer.learner.actor(spec).network
    if not isinstance(network, MLP):
        config["network"] = type(network).__name__
    for name, value in settings.values(trainer).items():
        # Settings that went through a compiled program are float32. Their shortest text is kept.
        is_array = isinstance(value, np.ndarray | np.generic | jax.Array)
        config[name] = float(str(np.asarray(value))) if is_array else value
    config = {name: list(x) if isinstance(x, tuple) else x for name, x in config.items()}
    return config | {"options": options(spec)}


def options(spec: Spec) -> dict[str, Any]:
    """The task's arguments as plain data. Paths and the like become their text."""
    given = {name: value for name, value in spec.options.items() if value is not None}
    plain = json.dumps(given, default=lambda x: dict(x) if isinstance(x, Mapping) else str(x))
    return json.loads(plain)


def read(path: Path) -> dict[str, Any]:
    """Like `parse`, for the command line, which cannot build a network of the user's own."""
    config = parse(path)
    if "network" in config:
        raise InputError(f"{path} names a network of your own; pass that to mojax.make in Python")
    return config


def parse(path: Path) -> dict[str, Any]:
    """Returns the keys of a config file. They may be in any case, and have - for _."""
    try:
        written = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text, as TOML must be") from None
    except (OSError, tomllib.TOMLDecodeError) as error:
        raise InputError(f"cannot read {path}: {error}") from None
    config: dict[str, Any] = {}
    for key, value in written.items():
        name = key.lower().replace("-", "_")
        if name in config:
            raise InputError(f"{path} gives {name} twice")
        config[name] = value
    for name in ("method", "preset", "task"):
        if not isinstance(config.get(name, ""), str):
            raise InputError(f"{name} in {path} must be text, got {config[name]!r}")
    if not isinstance(config.get("options", {}), dict):
        raise InputError(f"options in {path} must be a table, got {config['options']!r}")
    return config
