"""What each robot observes, how it starts and when it has fallen, as in Gymnasium's v5 tasks."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from mojax.types import Box, Key, PyTree, Spec, Task, Timestep
from mojax_envs import sketches
from mojax_envs.physics import Model, Physics, Reading, engine


@dataclasses.dataclass(frozen=True)
class Body:
    """A robot, whatever simulates it.

    Attributes:
        model: What the simulators load.
        healthy: Whether an episode may go on.
        noise: How far a start state strays from rest.
        jolted: Whether start velocities are normal, and not uniform.
        speed_limit: Observed velocities are clipped to this.
    """

    model: Model
    healthy: Callable[[Reading], Array]
    noise: float
    jolted: bool = False
    speed_limit: float = jnp.inf


class Stride(NamedTuple):
    """What rewards are made of.

    Attributes:
        speed: The torso's, forwards.
        side_speed: The torso's, to the left.
        height: The torso's.
        efforts: Each motor's squared action.
        healthy: 1 while the episode may go on.
        impact: The sum of the squared contact forces that it observes.
    """

    speed: Array
    side_speed: Array
    height: Array
    efforts: Array
    healthy: Array
    impact: Any


def _hopper_is_healthy(now: Reading) -> Array:
    sane = (jnp.abs(jnp.concatenate([now.position[2:], now.velocity])) < 100).all()
    return sane & (now.position[1] > 0.7) & (jnp.abs(now.position[2]) < 0.2)


def _walker_is_healthy(now: Reading) -> Array:
    return (now.position[1] > 0.8) & (now.position[1] < 2) & (jnp.abs(now.position[2]) < 1)


def _ant_is_healthy(now: Reading) -> Array:
    return (now.position[2] >= 0.2) & (now.position[2] <= 1)


HOPPER_HEIGHT = 1.25  # of its torso, at rest
HOPPER = Body(Model("hopper", "hopper.xml", 4), _hopper_is_healthy, 5e-3, speed_limit=10)
WALKER = Body(Model("walker2d", "walker2d_v5.xml", 4), _walker_is_healthy, 5e-3, speed_limit=10)
CHEETAH = Body(Model("halfcheetah", "half_cheetah.xml", 5), lambda _: jnp.bool(True), 0.1, True)
ANT = Body(Model("ant", "ant.xml", 5, planar=False), _ant_is_healthy, 0.1, True)


def robot(
    body: Body,
    physics: Physics,
    reward: Callable[[Stride], Sequence[Any]],
    **facts: Any,
) -> Task:
    """Makes a task of 1,000 steps. `facts` are the rest of its `Spec`."""
    simulator, height = engine(body.model, physics), 1 if body.model.planar else 2

    def observe(now: Reading) -> Array:
        velocity = now.velocity.clip(-body.speed_limit, body.speed_limit)
        contacts = [] if now.contacts is None else [now.contacts.clip(-1, 1)]
        return jnp.concatenate([now.position[height:], velocity, *contacts])

    @jax.jit
    def reset(key: Key) -> tuple[PyTree, Array]:
        position_key, velocity_key = jax.random.split(key)
        stray = jax.random.uniform(position_key, simulator.rest.shape, "float32", -1, 1)
        if body.jolted:
            jolt = jax.random.normal(velocity_key, (simulator.velocities,), "float32")
        else:
            jolt = jax.random.uniform(velocity_key, (simulator.velocities,), "float32", -1, 1)
        state = simulator.start(simulator.rest + body.noise * stray, body.noise * jolt)
        return state, observe(simulator.read(state))

    @jax.jit
    def step(key: Key, state: PyTree, action: Array) -> tuple[PyTree, Timestep]:
        after = simulator.step(state, jnp.asarray(action, "float32"))
        then, now = simulator.read(state), simulator.read(after)
        healthy = body.healthy(now)
        speed, side_speed = (now.place - then.place) / simulator.seconds
        stride = Stride(
            speed=speed,
            side_speed=side_speed,
            height=now.position[height],
            efforts=action**2,
            healthy=healthy.astype("float32"),
            impact=0 if now.contacts is None else (now.contacts.clip(-1, 1) ** 2).sum(),
        )
        return after, Timestep(observe(now), jnp.array(reward(stride), "float32"), ~healthy)

    shape = jax.eval_shape(lambda: reset(jax.random.key(0)))[1].shape
    actions = Box(-1, 1, (simulator.motors,))
    draw = functools.partial(sketches.robot, body.model, simulator.read)
    spec = Spec(observation_shape=shape, action_space=actions, horizon=1000, draw=draw, **facts)
    return Task(spec, reset, step)
