"""What `summary.json` and `metrics.jsonl` say about a run."""

import functools
import hashlib
import importlib.metadata
import json
import platform
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from mojax import indicators
from mojax.checks import first_step
from mojax.errors import InputError
from mojax.host import config
from mojax.training import Metrics, Result, Trainer
from mojax.types import Task
from mojax_envs import TASKS

FORMAT_VERSION = 1
OUTCOMES = (
    *("steps", "points", "hypervolume", "expected_utility"),
    *("compile_seconds", "train_seconds", "final_seconds"),
)
_LIBRARIES = ("mojax", "jax", "jaxlib", "flax", "optax", "brax", "gymnax", "mujoco", "numpy")


def identity(trainer: Trainer, seed: int) -> dict[str, Any]:
    """The summary of a run that has just started."""
    versions = {name: importlib.metadata.version(name) for name in _LIBRARIES}
    return {
        "format_version": FORMAT_VERSION,
        "status": "running",
        "method": trainer.method,
        "preset": trainer.preset,
        "task": trainer.env.spec.name,
        "task_options": config.options(trainer.env.spec),
        "task_source_hash": trainer.env.spec.source_hash,
        "task_program_hash": program_hash(trainer.env),
        "objectives": list(trainer.env.spec.objectives),
        "seed": seed,
        "reference_point": trainer.reference_point,
        "return_discount": trainer.return_discount,
        "versions": {"python": platform.python_version(), **versions},
        "platform": jax.default_backend(),
    }


@functools.cache
def program_hash(env: Task) -> str:
    """Of what a task computes, so that an edit shows wherever it was made, and a comment does not.

    Another version of JAX, or another kind of device, may give another hash for the same task.
    """
    program = first_step.lower(env, jax.random.key(0, impl="threefry2x32")).as_text()
    return hashlib.sha256(
        f"{env.spec.objectives} {env.spec.horizon} {program}".encode()
    ).hexdigest()


def same_task(one: Mapping[str, Any], other: Mapping[str, Any]) -> bool:
    """Whether two summaries are of one task.

    Programs can be compared where the same JAX traced both. Elsewhere a built-in task is known by
    its name and options, and any other by its source as well.
    """

    def agree(*names: str) -> bool:
        return all(one.get(name) == other.get(name) for name in names)

    versions = [
        [x.get("versions", {}).get(name) for name in ("jax", "mojax")] for x in (one, other)
    ]
    if versions[0] == versions[1] and agree("platform") and "task_program_hash" in one:
        return agree("task_program_hash")
    own = () if one["task"] in TASKS else ("task_source_hash", "objectives")
    return agree("task", *own) and (one.get("task_options") or {}) == (
        other.get("task_options") or {}
    )


def history(directory: Path) -> list[dict[str, Any]]:
    """The lines of a run's `metrics.jsonl`."""
    try:
        return list(map(json.loads, (directory / "metrics.jsonl").read_bytes().splitlines()))
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {directory / 'metrics.jsonl'}: {error}") from None


def outcome(result: Result) -> dict[str, Any]:
    """The status, and the indicators of the final front. Those that do not apply are None."""
    trainer, returns = result.trainer, result.policy.front.returns
    facts: dict[str, Any] = {
        "steps": int(result.generation) * trainer.generation_steps,
        "points": len(returns),
    }
    facts["fault"] = _fault(result)
    facts["failed_steps"] = float(np.mean(result.metrics.get("failed_steps", 0)))
    facts["repairs"] = int(np.sum(result.metrics.get("repaired", 0)))
    if not len(returns):
        return facts | {"status": "failed"}
    status = "finished" if result.generation >= trainer.generations else "stopped"
    exact = trainer.exact_front()
    return facts | {
        "status": "failed" if facts["fault"] else status,
        "hypervolume": indicators.hypervolume(returns, trainer.reference_point),
        "expected_utility": indicators.expected_utility(returns),
        "sparsity": indicators.sparsity(returns),
        "igd": None if exact is None else indicators.inverted_generational_distance(returns, exact),
    }


def _fault(result: Result) -> str | None:
    """Why a run has failed, if it has."""
    if not np.any(result.valid):
        return "there is no front: every policy met a non-finite observation, reward or action"
    if np.all(result.metrics.get("repaired", [False])[-1]):
        return "every member's learning went non-finite; lower learning_rate, or the rewards' size"
    return None


def generation(trainer: Trainer, metrics: Metrics) -> dict[str, Any]:
    """A line of `metrics.jsonl`, from what one call of `Trainer.step` returned."""
    rest = {name: np.asarray(value) for name, value in metrics.items()}
    number = int(rest.pop("generation"))
    rest["front"] = rest["front"][rest.pop("front_valid")]
    rest["returns"] = np.where(rest.pop("evaluated")[:, None], rest["returns"], np.nan)
    return {
        "generation": number,
        "steps": number * trainer.generation_steps,
        "hypervolume": indicators.hypervolume(rest["front"], trainer.reference_point, quick=True),
        "seconds": None,
        **{name: _plain(value) for name, value in rest.items()},
    }


def _plain(array: np.ndarray) -> Any:
    """What strict JSON can hold: lists, with None for non-finite numbers."""
    if array.dtype.kind != "f":
        return array.tolist()
    # By way of text, a float32 keeps its short form: 0.1, not 0.10000000149011612.
    short = array.astype(str).astype(float)
    return np.where(np.isfinite(array), short, np.array(None)).tolist()
