"""Classic control."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from mojax.types import Box, Key, Spec, Task, Timestep
from mojax_envs import sketches
from mojax_envs.adapters import from_gymnax


def pendulum() -> Task:
    """Swing a pendulum up and hold it there, with as little torque as possible."""
    from gymnax.environments.classic_control.pendulum import Pendulum, angle_normalize

    def reward(state: Any, action: Array, after: Any) -> Array:
        upright = -(angle_normalize(state.theta) ** 2 + 0.1 * state.theta_dot**2)
        return jnp.stack([upright, -(after.last_u**2)])

    facts: Any = {"objectives": ("upright", "energy"), "reference_point": (-1300, -150)}
    return from_gymnax(Pendulum(), reward=reward, draw=sketches.pendulum, **facts)


def mountain_car() -> Task:
    """Rock a weak car up a hill: time against fuel."""
    left_wall, right_wall, goal, top_speed = -1.2, 0.6, 0.45, 0.07

    def reset(key: Key) -> tuple[Array, Array]:
        state = jnp.array([jax.random.uniform(key, (), "float32", -0.6, -0.4), 0])
        return state, state

    def step(key: Key, state: Array, action: Array) -> tuple[Array, Timestep]:
        push = 0.0015 * jnp.clip(action[0], -1, 1) - 0.0025 * jnp.cos(3 * state[0])
        speed = jnp.clip(state[1] + push, -top_speed, top_speed)
        position = jnp.clip(state[0] + speed, left_wall, right_wall)
        speed = jnp.where(position == left_wall, jnp.maximum(speed, 0), speed)
        state, arrived = jnp.stack([position, speed]), (position >= goal) & (speed >= 0)
        return state, Timestep(state, jnp.stack([arrived - 1, -(action[0] ** 2)]), arrived)

    spec = Spec(
        objectives=("time", "fuel"),
        observation_shape=(2,),
        action_space=Box(-1, 1, (1,)),
        horizon=999,
        reference_point=(-110, -110),
        return_discount=0.99,
        draw=sketches.mountain_car,
    )
    return Task(spec, reset, step)
