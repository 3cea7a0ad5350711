"""What every built-in task and every adapter promises."""

import dataclasses
import functools
import inspect

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from toys import adapted

import mojax
import mojax_envs
from mojax.networks import MLP, Actor
from mojax.rollout import Rollout

KEY = jax.random.key(0)
ADAPTERS = "plain", "gymnax", "brax", "mjx"
FIXED_STARTS = "drag-runner", "dst-2d", "deep-sea", "fruit-tree", "resource-gathering", "minecart"
EXACT = "drag-runner", "three-levers", "deep-sea", "fruit-tree", "resource-gathering"
LIMIT = 4
every = pytest.mark.parametrize("name", [*mojax_envs.TASKS, *ADAPTERS])


@functools.cache
def load(name):
    """Robots take MuJoCo, which compiles at once. `test_robots` has them on Brax."""
    if name in ADAPTERS:
        return adapted(name)
    is_robot = "physics" in inspect.signature(mojax_envs.TASKS[name]).parameters
    return mojax_envs.make(name, **{"physics": "mujoco"} if is_robot else {})


def actor_of(env):
    return Actor(env.spec.observation_shape, env.spec.action_space, MLP((), "tanh"))


@functools.cache
def played(name):
    """Short episodes through the rollout, with chance held fixed, and each one's first by hand."""
    env, actor = load(name), actor_of(load(name))
    discrete = isinstance(env.spec.action_space, mojax.Discrete)
    action = actor.action(jnp.int32(0) if discrete else jnp.full(env.spec.action_space.size, 0.3))

    # The observation carries the key that the episode started from.
    def reset(key):
        seed = jax.random.randint(key, (), 0, 2**20)
        state, observation = env.reset(jax.random.key(seed))
        return (state, seed), (observation, seed)

    def step(key, state, action):
        after, timestep = env.step(KEY, state[0], action)
        return (after, state[1]), timestep._replace(observation=(timestep.observation, state[1]))

    def by_hand(seed):
        state, observation = env.reset(jax.random.key(seed.astype(int)))
        steps = jax.lax.scan(lambda state, _: env.step(KEY, state, action), state, length=LIMIT)[1]
        return actor.features(observation), actor.features(steps.observation), *steps[1:3]

    @jax.jit
    def play():
        task = mojax.Task(dataclasses.replace(env.spec, horizon=LIMIT), reset, step)
        rollout = Rollout(task, lambda seen: jnp.c_[actor.features(seen[0]), seen[1]])
        actions = jnp.broadcast_to(action, (5 * LIMIT, 1, *action.shape))
        slots = rollout.start(jax.random.key(1), 1)
        seen = rollout.collect(KEY, slots, lambda _, action: (action, None), actions)[1]
        seen = jax.tree.map(lambda x: x[:, 0], seen)
        return seen, jax.vmap(by_hand)(seen.features[:, -1])

    return jax.device_get(play())


@every
def test_each_episode_is_what_the_task_alone_gives_up_to_the_time_limit(name):
    """So the last observation is kept, a limit is no end, and nothing leaks between episodes."""
    seen, (first, observations, rewards, ends) = played(name)
    start = 0
    for stop in np.flatnonzero(seen.done) + 1:
        own, count = slice(start, stop), stop - start
        np.testing.assert_allclose(seen.features[start, :-1], first[start], atol=1e-4)
        np.testing.assert_allclose(
            seen.next_features[own, :-1], observations[start, :count], atol=2e-3
        )
        np.testing.assert_allclose(seen.reward[own], rewards[start, :count], atol=2e-3)
        np.testing.assert_array_equal(seen.terminated[own], ends[start, :count])
        assert count == LIMIT or seen.terminated[stop - 1]
        start = stop
    assert seen.done.sum() >= 5
    assert not seen.failed.any()


@every
def test_successive_episodes_start_afresh(name):
    seen, _ = played(name)
    starts = seen.features[np.roll(seen.done, 1)]
    assert len(set(starts[:, -1])) == len(starts)
    assert (len(np.unique(starts[:, :-1], axis=0)) == 1) == name.startswith(FIXED_STARTS)


@every
def test_it_passes_the_check_that_users_tasks_get(name):
    assert mojax.check_env(load(name)) is None


@pytest.mark.parametrize("name", mojax_envs.TASKS)
def test_a_task_loads_quietly_and_only_once(name, capfd, recwarn, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    env = mojax_envs.make(name)
    assert (env.spec.name, len(env.spec.reference_point)) == (name, len(env.spec.objectives))
    assert (env.spec.exact_front is not None) == name.startswith(EXACT)
    assert capfd.readouterr() == ("", "")
    assert not [w for w in recwarn if "Deprecat" not in w.category.__name__]
    assert not list(tmp_path.iterdir())
    assert mojax_envs.make(name) == env  # so that compiled programs are found again


@pytest.mark.parametrize("name", [name for name in mojax_envs.TASKS if name.startswith(EXACT)])
def test_no_policy_dominates_the_exact_front(name):
    env, actor = load(name), actor_of(load(name))
    rollout, size = Rollout(env, actor.features), env.spec.action_space.size
    discrete = isinstance(env.spec.action_space, mojax.Discrete)

    def mean_returns(key):
        biases, gains = jnp.split(jax.random.normal(key, (1 + actor.feature_count, size)), [1])

        def act(features):
            if discrete:  # an arbitrary action for each state
                return jnp.sin(9 * features @ gains + biases).argmax(axis=-1)
            return actor.action((features @ (gains * np.eye(*gains.shape)) + biases) / 2)

        slots = rollout.start(KEY, 200 if "gathering" in name else 1)
        return rollout.evaluate(KEY, slots, act, env.spec.return_discount).returns.mean(axis=0)

    returns = np.asarray(jax.jit(jax.vmap(mean_returns))(jax.random.split(KEY, 300)))
    exact, slack = env.spec.exact_front(), 0.02 if "gathering" in name else 1e-3
    ahead = returns[:, None] - exact
    assert not ((ahead >= 0).all(axis=-1) & (ahead > slack).any(axis=-1)).any()
    assert len(np.unique(returns, axis=0)) > 2
