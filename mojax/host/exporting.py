"""A policy for deployment: a program that needs only JAX, and arrays that need only NumPy."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax

from mojax.host import outputs, policy_file
from mojax.policy import Policy
from mojax.types import ObservationShape

_PLATFORMS = "cpu", "cuda", "rocm", "tpu"
_FILES = "policy.jax", "policy.json", "policy.npz"


def export(policy: Policy, directory: str | os.PathLike[str], point: int | None = None) -> None:
    """Writes `policy.jax`, `policy.json` and `policy.npz`, for the whole front or for one point.

    `jax.export.deserialize` reads the first. It maps a batch of observations of any size to
    actions, and for a whole front it also takes a row of weights for each, as `Policy.act` does.
    """
    paths = [Path(directory, name) for name in _FILES]
    outputs.require_new(*paths)
    policy = policy.take(range(len(policy.front.returns)) if point is None else [point])
    (batch,) = jax.export.symbolic_shape("batch")

    def described(shape: ObservationShape) -> Any:
        if isinstance(shape, Mapping):
            return {name: described(part) for name, part in shape.items()}
        return jax.ShapeDtypeStruct((batch, *shape), "float32")

    shapes = [policy.actor.observation_shape] + [(len(policy.objectives),)] * (point is None)
    function: Any = policy.act if point is None else policy.point(0)
    program = jax.export.export(jax.jit(function), platforms=_PLATFORMS)(*map(described, shapes))
    with outputs.writing(paths[0]):
        policy_file.write(policy, Path(directory))
        paths[0].write_bytes(program.serialize())
