"""Refusing a run that cannot fit, before anything is allocated."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import psutil
from jax.sharding import Mesh

from mojax import settings
from mojax.errors import InputError
from mojax.sharding import RUNS
from mojax.state import RunState
from mojax.training import Trainer
from mojax.types import PyTree

_WORKING = "environments", "rollout_length", "updates", "batch_size", "hidden_sizes"


def check_state(trainer: Trainer, shapes: RunState, mesh: Mesh) -> None:
    """Checks what a run keeps, which is known without compiling."""
    replay = getattr(shapes.workers, "replay", None)
    parts = {
        ("replay_size", "diverse_episodes", "members"): _size(replay),
        ("environments", "members"): _size(shapes.workers) - _size(replay),
        ("hidden_sizes", "members"): _size(shapes.population),
        ("archive_size", "hidden_sizes"): _size(shapes.archive),
        ("bins", "hidden_sizes"): _size(shapes.operators),
    }
    _check(_size(shapes), max(parts, key=parts.__getitem__), trainer, mesh)


def check_programs(trainer: Trainer, programs: Sequence[jax.stages.Compiled], mesh: Mesh) -> int:
    """Checks what XLA plans for `step`, `init` and `finish`. Returns a host's or device's bytes."""
    plans: list[Any] = [program.memory_analysis() for program in programs]
    needs = [
        plan.argument_size_in_bytes
        + plan.output_size_in_bytes
        + plan.temp_size_in_bytes
        - plan.alias_size_in_bytes
        for plan in plans
    ]
    if max(needs) == needs[-1]:
        return _check(
            max(needs), ("final_episodes", "final_preferences", "archive_size"), trainer, mesh
        )
    return _check(max(needs), (*_WORKING, "replay_size", "members"), trainer, mesh)


def capacity(device: jax.Device) -> int:
    """An accelerator's memory, or the host's within any limit that a container sets."""
    if statistics := device.memory_stats():
        return statistics["bytes_limit"]
    files = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"
    limits = [path.read_text().strip() for path in map(Path, files) if path.exists()]
    return min([psutil.virtual_memory().total, *(int(text) for text in limits if text.isdigit())])


def _check(each: int, causes: Sequence[str], trainer: Trainer, mesh: Mesh) -> int:
    devices = mesh.local_devices
    need, room = each * (len(devices) if devices[0].platform == "cpu" else 1), capacity(devices[0])
    if need > room:
        known = settings.values(trainer)
        names = [f"{name} ({known[name]})" for name in causes if name in known]
        names += ["the number of seeds"] if RUNS in mesh.axis_names else []
        raise InputError(
            f"this run needs {need / 1e9:,.1f} GB and the {devices[0].platform} has "
            f"{room / 1e9:,.1f} GB; lower {' or '.join(names)}"
        )
    return need


def _size(shapes: PyTree) -> int:
    """The bytes on one device."""
    leaves = jax.tree.leaves(shapes)
    return sum(math.prod(x.sharding.shard_shape(x.shape)) * x.dtype.itemsize for x in leaves)
