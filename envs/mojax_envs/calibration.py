"""Two small tasks with exact fronts, for checking a method."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from mojax.types import Box, Key, Spec, Task, Timestep

_RUNNER_STEPS, _DRAG, _THRUST = 100, 0.8, 0.1
_LEVER_STEPS = 10


def drag_runner() -> Task:
    """Two motors push against drag for 100 steps: speed against energy."""

    def reset(key: Key) -> tuple[Array, Array]:
        return jnp.zeros(2, "float32"), jnp.zeros(2, "float32")

    def step(key: Key, state: Array, action: Array) -> tuple[Array, Timestep]:
        action = jnp.clip(action, -1, 1)
        speed, time = _DRAG * state[0] + _THRUST * action.sum(), state[1] + 1
        observation = jnp.stack([speed, time / _RUNNER_STEPS])
        reward = jnp.stack([speed, -(action**2).sum()])
        # The runner sees the clock, so the last step is a true end and not a time limit.
        return jnp.stack([speed, time]), Timestep(observation, reward, time >= _RUNNER_STEPS)

    spec = Spec(
        objectives=("speed", "energy"),
        observation_shape=(2,),
        action_space=Box(-1, 1, (2,)),
        horizon=_RUNNER_STEPS,
        reference_point=(0, -200),
        exact_front=_drag_runner_front,
    )
    return Task(spec, reset, step)


def _drag_runner_front() -> np.ndarray:
    """Both motors push in proportion to the distance that a push still buys, up to full power."""
    payoff = 1 - _DRAG ** np.arange(_RUNNER_STEPS, 0, -1)
    efforts = np.concatenate([np.linspace(0, 1, 4000, endpoint=False), np.geomspace(1, 5, 200)])
    actions = np.minimum(efforts[:, None] * payoff, 1)
    return np.stack([2 * _THRUST / (1 - _DRAG) * actions @ payoff, -2 * (actions**2).sum(1)], 1)


def three_levers() -> Task:
    """Pull each of three levers the way its sign shows; all objectives share the effort."""

    def reset(key: Key) -> tuple[Array, Array]:
        signs = jax.random.rademacher(key, (3,), "float32")
        return signs, signs

    def step(key: Key, signs: Array, action: Array) -> tuple[Array, Timestep]:
        action = jnp.clip(action, -1, 1)
        state, observation = reset(key)
        return state, Timestep(observation, signs * action - (action**2).sum() / 2, False)

    spec = Spec(
        objectives=("first", "second", "third"),
        observation_shape=(3,),
        action_space=Box(-1, 1, (3,)),
        horizon=_LEVER_STEPS,
        reference_point=(-10, -10, -10),
        exact_front=_three_levers_front,
    )
    return Task(spec, reset, step)


def _three_levers_front(divisions: int = 300) -> np.ndarray:
    """For weights w, the best pull on lever k is its sign times w_k."""
    cuts = np.array(list(itertools.combinations_with_replacement(range(divisions + 1), 2)))
    weights = np.diff(cuts, prepend=0, append=divisions) / divisions
    return _LEVER_STEPS * (weights - (weights**2).sum(1, keepdims=True) / 2)
