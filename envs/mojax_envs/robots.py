"""The robots of the Q-Pensieve paper (Hung et al., ICLR 2023), on Brax's spring pipeline."""

import contextlib
import io
import warnings
from typing import Any, Literal

import jax.numpy as jnp
from jaxtyping import Array

from mojax.types import Task
from mojax_envs.adapters import from_brax

Physics = Literal["brax"]


def hopper_2d(physics: Physics = "brax") -> Task:
    """Hop forwards on one leg without falling: speed against energy."""
    return _runner("hopper", speed_weight=1.0, energy_weight=1.5, reference_point=(0, -1000))


def halfcheetah_2d(physics: Physics = "brax") -> Task:
    """Run forwards on two legs: speed against energy."""
    return _runner("halfcheetah", speed_weight=1.1, energy_weight=0.7, reference_point=(0, -4000))


def _runner(
    robot: str, speed_weight: float, energy_weight: float, reference_point: tuple[float, float]
) -> Task:
    def reward(state: Any, action: Array, after: Any) -> Array:
        speed, energy = after.metrics["x_velocity"], -(action**2).sum()
        return jnp.stack([speed_weight * speed, energy_weight * energy])

    return from_brax(
        _load(robot), objectives=("speed", "energy"), reward=reward, reference_point=reference_point
    )


def _load(robot: str) -> Any:
    """Loads one of Brax's robots, without the notices about Brax's own upkeep and model files."""
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        import mujoco
        from brax import envs

        handler = mujoco.get_mju_user_warning()
        mujoco.set_mju_user_warning(lambda message: None)
        try:
            return envs.get_environment(robot, backend="spring")
        finally:
            mujoco.set_mju_user_warning(handler)
