"""The runs that one program trains side by side: each seed, at each point of a sweep."""

import itertools
import math
import numbers
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mojax import settings
from mojax.errors import InputError, require_known
from mojax.training import Trainer

Sweep = Mapping[str, Sequence[float]]

_MOST_JOBS = 4096


class Job(NamedTuple):
    """One run, and its directory within that of the whole batch."""

    trainer: Trainer
    seed: int
    folder: Path


def plan(trainer: Trainer, seed: int, seeds: int | None, sweep: Sweep) -> list[Job]:
    """Returns a job for each combination, with the seeds varying fastest."""
    fields = {field.name: field for field, _ in settings.declared(trainer)}
    for name in sweep:
        require_known("setting", name, fields)
        if not fields[name].metadata["pytree_node"]:
            raise InputError(
                f"{name} shapes the program, so it cannot be swept; make a run for each"
            )
    return [
        Job(settings.override(trainer, point), number, folder)
        for point, number, folder in grid(seed, seeds, sweep)
    ]


def grid(seed: int, seeds: int | None, sweep: Sweep) -> list[tuple[dict[str, Any], int, Path]]:
    """Returns each job's swept settings, seed and folder."""
    count = 1 if seeds is None else seeds
    if not _whole(count) or not 1 <= count <= _MOST_JOBS:
        raise InputError(f"seeds must be a whole number from 1 to {_MOST_JOBS}, got {seeds!r}")
    # Beyond 32 bits, what `jax.random.key` makes of a seed depends on JAX's settings.
    if not _whole(seed) or not 0 <= seed <= 2**32 - count:
        raise InputError(f"seed must be a whole number from 0 to {2**32 - count}, got {seed!r}")
    columns = [_numbers(name, values) for name, values in sweep.items()]
    if count * math.prod(map(len, columns)) > _MOST_JOBS:
        raise InputError(f"a sweep and its seeds may make at most {_MOST_JOBS} runs")
    rows = []
    for values, number in itertools.product(itertools.product(*columns), range(seed, seed + count)):
        point = dict(zip(sweep, values, strict=True))
        setting = ",".join(f"{name}={value}" for name, value in point.items())
        rows.append((point, number, Path(setting, "" if seeds is None else f"seed-{number}")))
    return rows


def _numbers(name: str, values: Any) -> list[float]:
    array = np.asarray(values)
    if array.dtype.kind not in "iuf" or array.ndim != 1 or not 0 < len(set(array)) == len(array):
        raise InputError(f"a sweep of {name} needs a list of different numbers, got {values!r}")
    return array.astype(str).astype(float).tolist()  # by way of text, a float32 stays short


def _whole(number: Any) -> bool:
    return isinstance(number, numbers.Integral) and not isinstance(number, bool)
