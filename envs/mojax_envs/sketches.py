"""What the tasks look like, for `mojax render`. They need no display and no OpenGL.

Each takes Matplotlib axes, a state and its observation, after any constants of its task.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mojax.types import PyTree
from mojax_envs import lander_physics, physics

_AGENT, _GROUND, _PRIZE, _DANGER, _WATER = "#1f5fbf", "#b9b2a6", "#e0a100", "#c8402f", "#e3f0fa"
_ROUND = np.exp(2j * np.pi * np.linspace(0, 1, 32))

Cell = tuple[int, int]


def pendulum(axes: Any, state: PyTree, observation: np.ndarray) -> None:
    cos, sin, _ = observation
    axes.plot([0, -sin], [0, cos], color=_AGENT, lw=9, solid_capstyle="round")
    axes.plot(0, 0, "k.")
    _frame(axes, -1.3, 1.3, -1.3, 1.3)


def mountain_car(axes: Any, state: PyTree, observation: np.ndarray) -> None:
    track = np.linspace(-1.2, 0.6, 60)
    axes.fill_between(track, -0.6, 0.45 * np.sin(3 * track), color=_GROUND)
    for place, marker, colour in [(0.45, "*", _PRIZE), (observation[0], "o", _AGENT)]:
        axes.plot(place, 0.45 * math.sin(3 * place) + 0.06, marker, color=colour, ms=13)
    _frame(axes, -1.2, 0.6, -0.6, 0.8)


def sea(floor: np.ndarray, values: np.ndarray, axes: Any, state: PyTree, place: np.ndarray) -> None:
    edges, columns = np.arange(len(floor) + 1) - 0.5, np.flatnonzero(values)
    axes.fill_between(edges, -0.5, edges[-1], color=_WATER)
    axes.stairs(floor + 0.5, edges, baseline=edges[-1], fill=True, color=_GROUND)
    sizes = 25 + 150 * values[columns] / values.max()
    axes.scatter(columns, floor[columns], sizes, _PRIZE, marker="*", zorder=2)
    axes.plot(place[1], place[0], "o", color=_AGENT, ms=9)
    _frame(axes, -0.5, edges[-1], edges[-1], -0.5)


def board(
    size: int,
    home: Cell,
    gold: Cell,
    gem: Cell,
    enemies: Sequence[Cell],
    axes: Any,
    state: PyTree,
    observation: np.ndarray,
) -> None:
    axes.plot(*np.indices((size, size)).reshape(2, -1), "s", color=_WATER, ms=26)
    things: list[Any] = [(home, "s", _GROUND), *((enemy, "X", _DANGER) for enemy in enemies)]
    things += [(gold, "*", _PRIZE)] * (not observation[2]) + [(gem, "D", "m")] * (
        not observation[3]
    )
    for (row, column), marker, colour in [*things, (observation[:2], "o", _AGENT)]:
        axes.plot(column, row, marker, color=colour, ms=14)
    _frame(axes, -0.5, size - 0.5, size - 0.5, -0.5)


def minecart(
    mines: np.ndarray, reach: float, base: float, axes: Any, state: PyTree, observation: np.ndarray
) -> None:
    for centre, radius, colour in [((0, 0), base, _GROUND), *((at, reach, _PRIZE) for at in mines)]:
        axes.fill(centre[0] + radius * _ROUND.real, centre[1] + radius * _ROUND.imag, colour)
    x, y, _, sin, cos, *ores = observation
    axes.plot([x, x + 0.07 * cos], [y, y + 0.07 * sin], color=_AGENT, lw=2)
    axes.plot(x, y, "o", color=_AGENT, ms=7 + 9 * sum(ores))
    _frame(axes, -0.04, 1.04, 1.04, -0.04)


def lander(axes: Any, state: PyTree, observation: np.ndarray) -> None:
    world, width = state[0], lander_physics.WIDTH
    axes.fill_between(np.linspace(0, width, len(world.ground)), 0, world.ground, color=_GROUND)
    half = np.array([17 - 10j, 17, 14 + 17j]) / 30
    hull, legs = np.append(half, -half.conj()[::-1]), np.array([-24 - 19j, -4j, 24 - 19j]) / 30
    hull, legs = (complex(*world.origin) + x * np.exp(1j * observation[4]) for x in (hull, legs))
    axes.plot(legs.real, legs.imag, color=_AGENT, lw=1.5)
    axes.fill(hull.real, hull.imag, _DANGER if world.crashed else _AGENT)
    _frame(axes, 0, width, 0, lander_physics.HEIGHT + 1)


def robot(
    model: physics.Model, read: Callable, axes: Any, state: PyTree, observation: np.ndarray
) -> None:
    """From the side, following the torso, with a mark on the ground at every metre."""
    compiled = physics.mujoco_model(model)
    import mujoco

    data = mujoco.MjData(compiled)
    data.qpos = np.asarray(read(state).position)
    mujoco.mj_kinematics(compiled, data)
    middle = data.xpos[1, 0]
    for geom in np.flatnonzero(compiled.geom_bodyid):
        (radius, length, _), axis = compiled.geom_size[geom], data.geom_xmat[geom, 2::3]
        ends = data.geom_xpos[geom] + np.outer([-length, length + 1e-3], axis)
        look = {"lw": 150 * radius, "alpha": 0.75, "solid_capstyle": "round"}
        axes.plot(ends[:, 0], ends[:, 2], color=_AGENT, **look)
    axes.fill_between([middle - 2, middle + 2], -0.3, 0, color=_GROUND)
    axes.vlines(np.round(middle) + np.arange(-2, 3), -0.3, 0, color="white")
    _frame(axes, middle - 1.3, middle + 1.3, -0.3, 2.1)


def _frame(axes: Any, left: float, right: float, bottom: float, top: float) -> None:
    axes.set(xlim=(left, right), ylim=(bottom, top), aspect="equal")
    axes.set_axis_off()
