"""Classic control, on Gymnax."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array

from mojax.types import Task
from mojax_envs.adapters import from_gymnax


def pendulum() -> Task:
    """Swing a pendulum up and hold it there, with as little torque as possible."""
    from gymnax.environments.classic_control.pendulum import Pendulum, angle_normalize

    def reward(state: Any, action: Array, after: Any) -> Array:
        upright = -(angle_normalize(state.theta) ** 2 + 0.1 * state.theta_dot**2)
        return jnp.stack([upright, -(after.last_u**2)])

    return from_gymnax(
        Pendulum(), objectives=("upright", "energy"), reward=reward, reference_point=(-1300, -150)
    )
