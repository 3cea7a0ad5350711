"""Resource Gathering (Barrett and Narayanan, ICML 2008), with MO-Gymnasium's rules and map."""

import functools
import itertools

import jax
import jax.numpy as jnp
import moocore
import numpy as np
from jaxtyping import Array

from mojax.types import Discrete, Key, Spec, Task, Timestep
from mojax_envs import sketches
from mojax_envs.deep_sea_treasure import MOVES

_SIZE, _HOME, _GOLD, _GEM, _ENEMIES = 5, (4, 2), (0, 2), (1, 4), ((1, 2), (0, 3))
_RISK, _DISCOUNT = 0.1, 0.9
_LONGEST_TRIP = 30  # the safe way to both resources takes 18 steps, and longer ones earn less


def resource_gathering() -> Task:
    """Fetch gold, a gem or both: the short ways lead past enemies."""

    def reset(key: Key) -> tuple[Array, Array]:
        state = jnp.array([*_HOME, 0, 0], "int32")
        return state, state

    def step(key: Key, state: Array, action: Array) -> tuple[Array, Timestep]:
        state, exposed, home = _moved(state, action)
        killed = exposed & (jax.random.uniform(key, (), "float32") < _RISK)
        reward = jnp.array([-jnp.int32(killed), *(home * state[2:])], "float32")
        return state, Timestep(state, reward, killed | home)

    spec = Spec(
        objectives=("safety", "gold", "gem"),
        observation_shape=(4,),
        action_space=Discrete(len(MOVES)),
        horizon=100,
        reference_point=(-1, -1, -2),
        return_discount=_DISCOUNT,
        exact_front=_front,
        draw=functools.partial(sketches.board, _SIZE, _HOME, _GOLD, _GEM, _ENEMIES),
    )
    return Task(spec, reset, step)


def _moved(state: Array, action: Array) -> tuple[Array, Array, Array]:
    """The next (row, column, gold, gem), and whether that is an enemy's cell, or home."""
    row, column = jnp.clip(state[:2] + jnp.asarray(MOVES)[action], 0, _SIZE - 1)

    def at(cell: tuple[int, int]) -> Array:
        return (row == cell[0]) & (column == cell[1])

    state = jnp.stack([row, column, state[2] | at(_GOLD), state[3] | at(_GEM)])
    return state, at(_ENEMIES[0]) | at(_ENEMIES[1]), at(_HOME)


def _front() -> np.ndarray:
    """Value iteration on sets of expected returns. Only an attack is left to chance.

    Moves into a wall are left out: a policy that sees no clock would repeat them for ever.
    """
    states = list(itertools.product(range(_SIZE), range(_SIZE), (0, 1), (0, 1)))
    each = jax.vmap(jax.vmap(_moved, (None, 0)), (0, None))
    outcomes = jax.device_get(jax.jit(each)(jnp.array(states), jnp.arange(len(MOVES))))

    def returns(after: np.ndarray, exposed: bool, home: bool) -> np.ndarray:
        if home:
            return np.array([[0.0, *after[2:]]])
        risk = _RISK * exposed
        return (1 - risk) * _DISCOUNT * values[tuple(after)] - [risk, 0, 0]

    values = dict.fromkeys(states, np.zeros((1, 3)))
    for _ in range(_LONGEST_TRIP):
        options = (
            np.vstack(
                [returns(*move) for move in zip(*moves, strict=True) if any(move[0] != state)]
            )
            for state, *moves in zip(states, *outcomes, strict=True)
        )
        fronts = (moocore.filter_dominated(points.round(12), maximise=True) for points in options)
        values = dict(zip(states, fronts, strict=True))
    return values[*_HOME, 0, 0]
