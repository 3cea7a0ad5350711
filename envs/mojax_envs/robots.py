"""The robots of the Q-Pensieve paper (Hung et al., ICLR 2023)."""

from mojax.types import Task
from mojax_envs.bodies import ANT, CHEETAH, HOPPER, HOPPER_HEIGHT, WALKER, Body, robot
from mojax_envs.physics import Physics


def hopper_2d(physics: Physics = "brax") -> Task:
    """Hop forwards on one leg without falling: speed against energy."""
    return _runner(HOPPER, physics, speed=1.0, energy=1.5, least_energy=-1000)


def hopper_3d(physics: Physics = "brax") -> Task:
    """Hop forwards on one leg: speed, height and energy."""
    return robot(
        HOPPER,
        physics,
        lambda stride: [
            stride.speed,
            15 * (stride.height - HOPPER_HEIGHT),
            -1.5 * stride.efforts.sum(),
        ],
        objectives=("speed", "height", "energy"),
        reference_point=(0, -1000, -1000),
    )


def hopper_5d(physics: Physics = "brax") -> Task:
    """Hop forwards on one leg: speed, each joint's energy, and time alive."""
    return robot(
        HOPPER,
        physics,
        lambda stride: [stride.speed, *(-1.5 * stride.efforts), 1],
        objectives=("speed", "thigh_energy", "leg_energy", "foot_energy", "alive"),
        reference_point=(0, -1000, -1000, -1000, 0),
    )


def halfcheetah_2d(physics: Physics = "brax") -> Task:
    """Run forwards on two legs: speed against energy."""
    return _runner(CHEETAH, physics, speed=1.1, energy=0.7, least_energy=-4000)


def walker_2d(physics: Physics = "brax") -> Task:
    """Walk forwards upright without falling: speed against energy."""
    return _runner(WALKER, physics, speed=1.0, energy=1.0, least_energy=-1000)


def ant_2d(physics: Physics = "brax") -> Task:
    """Run forwards on four legs: speed against energy."""
    return _runner(ANT, physics, speed=1.0, energy=0.5, least_energy=-3000)


def ant_3d(physics: Physics = "brax") -> Task:
    """Run forwards on four legs: speed, time alive and energy."""
    return robot(
        ANT,
        physics,
        lambda stride: [stride.speed, 1, -0.5 * stride.efforts.sum()],
        objectives=("speed", "alive", "energy"),
        reference_point=(0, 0, -3000),
    )


def _runner(body: Body, physics: Physics, speed: float, energy: float, least_energy: float) -> Task:
    return robot(
        body,
        physics,
        lambda stride: [speed * stride.speed, -energy * stride.efforts.sum()],
        objectives=("speed", "energy"),
        reference_point=(0, least_energy),
    )
