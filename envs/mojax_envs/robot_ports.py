"""MO-Gymnasium's robots. They have its model files and rewards, so they do not run on Brax."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

from mojax.types import Task
from mojax_envs.bodies import ANT, CHEETAH, HOPPER, HOPPER_HEIGHT, WALKER, Body, Stride, robot

Physics = Literal["mujoco", "mjx"]


def halfcheetah(physics: Physics = "mujoco") -> Task:
    """Run forwards on two legs: speed against energy."""
    return _port(CHEETAH, physics, ("speed", "energy"), lambda now: [now.speed, -now.efforts.sum()])


def hopper(physics: Physics = "mujoco") -> Task:
    """Hop forwards on one leg: speed, height and energy."""

    def reward(now: Stride) -> list[Any]:
        return [part + now.healthy for part in (now.speed, _lift(now), -now.efforts.sum())]

    return _port(HOPPER, physics, ("speed", "height", "energy"), reward)


def hopper_2obj(physics: Physics = "mujoco") -> Task:
    """Hop forwards on one leg: speed against height."""

    def reward(now: Stride) -> list[Any]:
        return [part + now.healthy - 1e-3 * now.efforts.sum() for part in (now.speed, _lift(now))]

    return _port(HOPPER, physics, ("speed", "height"), reward)


def walker(physics: Physics = "mujoco") -> Task:
    """Walk forwards upright: speed against energy."""

    def reward(now: Stride) -> list[Any]:
        return [part + now.healthy for part in (now.speed, -now.efforts.sum())]

    return _port(WALKER, physics, ("speed", "energy"), reward)


def ant_2obj(physics: Physics = "mujoco") -> Task:
    """Run on four legs: speed along x against speed along y."""

    def reward(now: Stride) -> list[Any]:
        upkeep = now.healthy - 0.5 * now.efforts.sum() - 5e-4 * now.impact
        return [now.speed + upkeep, now.side_speed + upkeep]

    return _port(ANT, physics, ("x_speed", "y_speed"), reward)


def _lift(now: Stride) -> Any:
    return 10 * (now.height - HOPPER_HEIGHT)


def _port(
    body: Body, physics: Physics, names: Sequence[str], reward: Callable[[Stride], Sequence[Any]]
) -> Task:
    facts = {"reference_point": (-100,) * len(names), "return_discount": 0.99}
    return robot(body, physics, reward, objectives=names, **facts)
