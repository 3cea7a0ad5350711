"""Gymnax, Brax and MJX environments as mojax tasks. No library is imported until it is needed."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from mojax.errors import InputError
from mojax.types import Box, Discrete, Key, PyTree, Spec, Task, Timestep, shape_of
from mojax_envs import physics

Reward = Callable[[PyTree, Array, PyTree], Any]


def from_gymnax(
    env: Any,
    params: Any = None,
    *,
    objectives: Sequence[str],
    reward: Reward | None = None,
    horizon: int | None = None,
    reference_point: Sequence[float] | None = None,
    draw: Callable | None = None,
) -> Task:
    """Makes a task of a Gymnax environment.

    It builds on `reset_env` and `step_env`, because Gymnax's `step` hides an episode's last state.

    Args:
        env: The environment, without Gymnax's wrappers.
        params: Its parameters, by default `env.default_params`.
        objectives: A name for each entry of the reward.
        reward: `reward(state, action, next_state)` returns one number for each objective. Without
            it, the environment's own reward must be that vector.
        horizon: The time limit, by default `params.max_steps_in_episode`.
        reference_point: Where hypervolume is measured from.
        draw: As in `mojax.Spec`.
    """
    if not hasattr(type(env), "step_env"):
        raise InputError(
            f"from_gymnax needs an environment that defines step_env, and {type(env).__name__} "
            "does not. Pass it without wrappers, which would be skipped."
        )
    params = env.default_params if params is None else params

    def reset(key: Key) -> tuple[PyTree, PyTree]:
        observation, state = env.reset_env(key, params)
        return state, observation

    def step(key: Key, state: PyTree, action: Array) -> tuple[PyTree, Timestep]:
        observation, after, own_reward, terminated, _ = env.step_env(key, state, action, params)
        vector = own_reward if reward is None else reward(state, action, after)
        return after, Timestep(observation, _vector(vector, objectives), terminated)

    space = env.action_space(params)
    if not hasattr(space, "n") and not hasattr(space, "low"):
        raise InputError(f"actions must be Box or Discrete, got {type(space).__name__}")
    actions = (
        Discrete(int(space.n)) if hasattr(space, "n") else Box(space.low, space.high, space.shape)
    )
    horizon = params.max_steps_in_episode if horizon is None else horizon
    return _task(reset, step, objectives, actions, horizon, reference_point, draw)


def from_brax(
    env: Any,
    *,
    objectives: Sequence[str],
    reward: Reward | None = None,
    horizon: int | None = None,
    reference_point: Sequence[float] | None = None,
    draw: Callable | None = None,
) -> Task:
    """Makes a task of a Brax environment, with actions in [-1, 1].

    Brax's training wrappers, which `brax.envs.create` adds, are taken off: they hide an episode's
    last state, and restart every episode from the same one.

    Args:
        env: The environment.
        objectives: A name for each entry of the reward.
        reward: `reward(state, action, next_state)` returns one number for each objective from
            Brax's `State`s. Without it, the environment's own reward must be that vector.
        horizon: The time limit, by default the `EpisodeWrapper`'s, or else 1,000.
        reference_point: Where hypervolume is measured from.
        draw: As in `mojax.Spec`.
    """
    env, episode_length = _without_training_wrappers(env)

    def reset(key: Key) -> tuple[PyTree, PyTree]:
        state = env.reset(jax.random.key_data(key))
        return state, state.obs

    def step(key: Key, state: PyTree, action: Array) -> tuple[PyTree, Timestep]:
        # Brax writes into the dicts of the state that it is given, so it gets a copy.
        after = env.step(jax.tree.map(lambda leaf: leaf, state), action)
        vector = after.reward if reward is None else reward(state, action, after)
        timestep = Timestep(after.obs, _vector(vector, objectives), jnp.asarray(after.done, bool))
        # Whatever `step` makes of these two, the state keeps the types that `reset` gave it.
        return after.replace(reward=state.reward, done=state.done), timestep

    actions = Box(-1, 1, (env.action_size,))
    horizon = episode_length if horizon is None else horizon
    return _task(reset, step, objectives, actions, horizon, reference_point, draw)


def from_mjx(
    model: Any,
    *,
    objectives: Sequence[str],
    reward: Reward,
    observe: Callable[[Any], PyTree] = lambda data: jnp.concatenate([data.qpos, data.qvel]),
    terminated: Callable[[Any], Any] = lambda data: False,
    start: Callable[[Key, Any], Any] = lambda key, data: data,
    substeps: int = 1,
    horizon: int = 1000,
    reference_point: Sequence[float] | None = None,
    draw: Callable | None = None,
) -> Task:
    """Makes a task of a MuJoCo model, stepped by MJX. Its actions are the actuators' controls.

    Args:
        model: A `mujoco.MjModel` or an `mjx.Model`, whose actuators all have a `ctrlrange`.
        objectives: A name for each entry of the reward.
        reward: `reward(data, action, next_data)` returns one number for each objective.
        observe: From `mjx.Data` to an observation. By default the positions, then the velocities.
        terminated: From `mjx.Data` to whether the episode has ended.
        start: `start(key, data)` changes the model's rest state into an episode's first.
        substeps: Steps of the model for each action.
        horizon: The time limit, in actions.
        reference_point: Where hypervolume is measured from.
        draw: As in `mojax.Spec`.
    """
    if not 1 <= substeps == int(substeps):
        raise InputError(f"substeps must be a whole number of at least 1, got {substeps}")
    rest, settle, advance = physics.mjx_functions(model, int(substeps))
    limited = np.asarray(model.actuator_ctrllimited, bool)
    if not limited.size or not limited.all():
        lacking = f"actuator {limited.argmin()} has none" if limited.size else "it has no actuator"
        raise InputError(f"actions need finite bounds from the model's ctrlrange, but {lacking}")

    def reset(key: Key) -> tuple[PyTree, PyTree]:
        data = settle(start(key, rest))
        return data, observe(data)

    def step(key: Key, data: PyTree, action: Array) -> tuple[PyTree, Timestep]:
        after = advance(data.replace(ctrl=action))
        vector = _vector(reward(data, action, after), objectives)
        return after, Timestep(observe(after), vector, terminated(after))

    actions = Box(*np.transpose(model.actuator_ctrlrange))
    return _task(reset, step, objectives, actions, horizon, reference_point, draw)


def _without_training_wrappers(env: Any) -> tuple[Any, int]:
    """Returns the environment under Brax's training wrappers, and their time limit."""
    from brax.envs import Wrapper
    from brax.envs.wrappers import training

    unwanted = (
        training.AutoResetWrapper
        | training.EpisodeWrapper
        | training.VmapWrapper
        | training.EvalWrapper
    )
    episode_length = 1000
    while isinstance(env, unwanted):
        if isinstance(env, training.EpisodeWrapper):
            if env.action_repeat != 1:
                raise InputError("from_brax cannot keep action_repeat; raise n_frames instead")
            episode_length = env.episode_length
        env = env.env
    inner = env
    while isinstance(inner, Wrapper):
        inner = inner.env
        if isinstance(inner, unwanted):
            raise InputError(
                f"{type(env).__name__} wraps Brax's {type(inner).__name__}, which mojax cannot "
                "take off; wrap brax.envs.get_environment(...) instead"
            )
    return env, episode_length


def _vector(reward: Any, objectives: Sequence[str]) -> Array:
    """Lets a reward be a list, and a single objective's a scalar."""
    reward = jnp.asarray(reward)
    return jnp.atleast_1d(reward) if len(objectives) == 1 else reward


def _task(
    reset: Callable,
    step: Callable,
    objectives: Any,
    actions: Box | Discrete,
    horizon: int,
    reference_point: Any,
    draw: Callable | None,
) -> Task:
    # Under `jit` each function is traced once, however often a program uses it.
    reset, step = jax.jit(reset), jax.jit(step)
    _, observation = jax.eval_shape(lambda: reset(jax.random.key(0)))
    spec = Spec(
        objectives=objectives,
        observation_shape=shape_of(observation),
        action_space=actions,
        horizon=horizon,
        reference_point=reference_point,
        draw=draw,
    )
    return Task(spec, reset, step)
