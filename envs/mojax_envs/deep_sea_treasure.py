"""Deep Sea Treasure: on a grid as in MO-Gymnasium, and continuous as in Hung et al. (2023).

The task and its concave treasures are from Vamplew et al. (2011), and the convex ones from Yang et
al. (2019).
"""

import functools

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from mojax.types import Box, Discrete, Key, Spec, Task, Timestep
from mojax_envs import sketches

# For each column, the row of the sea floor and the treasure on it. Below lies rock.
_FLOOR = np.array([1, 2, 3, 4, 4, 4, 7, 7, 9, 10, 10], "int32")
_TREASURE = np.array([0.7, 8.2, 11.5, 14.0, 15.1, 16.1, 19.6, 20.3, 22.4, 23.7, 0.0])
_CONCAVE_TREASURE = np.array([1.0, 2, 3, 5, 8, 16, 24, 50, 74, 124, 0])
_WRECK = -10.0

MOVES = np.array([[-1, 0], [1, 0], [0, -1], [0, 1]], "int32")  # up, down, left, right


def deep_sea_treasure() -> Task:
    """A submarine on a grid: the richer treasures take longer to reach."""
    return _grid(_TREASURE, discount=0.99, reference_point=(0, -50))


def deep_sea_treasure_concave() -> Task:
    """The submarine with the original treasures, of which linear weights reach only two."""
    return _grid(_CONCAVE_TREASURE, discount=1.0, reference_point=(0, -25))


def dst_2d() -> Task:
    """Deep Sea Treasure with continuous moves: aim well, or hit the rocks."""
    columns = np.flatnonzero(_TREASURE)
    treasures = np.stack([_FLOOR[columns], columns], axis=1).astype("float32")
    rocks = np.argwhere(np.arange(len(_FLOOR))[:, None] > _FLOOR).astype("float32")

    def reset(key: Key) -> tuple[Array, Array]:
        return jnp.zeros(2, "float32"), jnp.zeros(2, "float32")

    def step(key: Key, position: Array, action: Array) -> tuple[Array, Timestep]:
        target = position + jnp.clip(action, -1, 1)
        position = jnp.where((target >= 0) & (target <= len(_FLOOR)), target, position)
        found = ((position - treasures) ** 2).sum(axis=1) < 0.25
        wrecked = (jnp.abs(position - rocks).max(axis=1) < 0.5).any()
        prize = (found * _TREASURE[columns].astype("float32")).sum()
        reward = jnp.stack([jnp.where(found.any(), prize, _WRECK * wrecked), -1])
        return position, Timestep(position, reward, found.any() | wrecked)

    spec = Spec(
        objectives=("treasure", "time"),
        observation_shape=(2,),
        action_space=Box(-1, 1, (2,)),
        horizon=50,
        reference_point=(0, -50),
        draw=functools.partial(sketches.sea, _FLOOR, _TREASURE),
    )
    return Task(spec, reset, step)


def _grid(values: np.ndarray, discount: float, reference_point: tuple[float, float]) -> Task:
    def reset(key: Key) -> tuple[Array, Array]:
        return jnp.zeros(2, "int32"), jnp.zeros(2, "int32")

    def step(key: Key, position: Array, action: Array) -> tuple[Array, Timestep]:
        floor, treasures = jnp.asarray(_FLOOR), jnp.asarray(values, "float32")
        target = jnp.clip(position + jnp.asarray(MOVES)[action], 0, len(_FLOOR) - 1)
        position = jnp.where(target[0] <= floor[target[1]], target, position)
        treasure = jnp.where(position[0] == floor[position[1]], treasures[position[1]], 0)
        return position, Timestep(position, jnp.stack([treasure, -1]), treasure > 0)

    def front() -> np.ndarray:
        """The shortest way to each treasure is right, then down."""
        columns = np.flatnonzero(values)
        last, worth = columns + _FLOOR[columns] - 1, discount ** np.arange(2 * len(_FLOOR))
        return np.stack([values[columns] * worth[last], -worth.cumsum()[last]], axis=1)

    spec = Spec(
        objectives=("treasure", "time"),
        observation_shape=(2,),
        action_space=Discrete(len(MOVES)),
        horizon=100,
        reference_point=reference_point,
        return_discount=discount,
        exact_front=front,
        draw=functools.partial(sketches.sea, _FLOOR, values),
    )
    return Task(spec, reset, step)
