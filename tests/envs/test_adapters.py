import brax.envs
import gymnax
import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest
from brax.envs.wrappers import training
from gymnax.wrappers import LogWrapper
from toys import SLIDER, Board, adapted

import mojax
import mojax_envs
from mojax.rollout import Rollout

KEY = jax.random.key(0)


class Counter(brax.envs.Env):
    """Observes its count of steps and a random tag. It ends at `ends_at`."""

    observation_size, action_size, backend = 2, 1, "none"

    def __init__(self, ends_at):
        self.ends_at = ends_at

    def reset(self, rng):
        return brax.envs.State(None, jnp.array([0, jax.random.uniform(rng)]), 0.0, 0.0)

    def step(self, state, action):
        obs = state.obs.at[0].add(1)
        return state.replace(obs=obs, reward=jnp.array([1.0, 2.0]), done=obs[0] == self.ends_at)


def collect(env, action, length):
    rollout, key = Rollout(env, jnp.asarray), jax.random.key(0)
    actions = jnp.broadcast_to(action, (length, 1, *jnp.shape(action)))
    seen = rollout.collect(
        key, rollout.start(jax.random.key(1), 1), lambda _, a: (a, None), actions
    )[1]
    return jax.tree.map(lambda x: np.asarray(x[:, 0]), seen)


@pytest.mark.parametrize("ends_at", [3, 99])
def test_wrapped_brax_keeps_last_observations_and_starts_afresh(ends_at):
    wrapped = training.wrap(Counter(ends_at), episode_length=3)
    seen = collect(mojax_envs.from_brax(wrapped, objectives=("a", "b")), jnp.zeros(1), 9)
    assert seen.next_features[:, 0].tolist() == [1, 2, 3] * 3
    assert seen.terminated.tolist() == [False, False, ends_at == 3] * 3
    assert len(set(seen.features[::3, 1])) == 3
    assert seen.reward.tolist() == [[1, 2]] * 9


def cart_pole(**chosen):
    def reward(state, action, after):
        return [after.x - state.x, action]

    env, params = gymnax.make("CartPole-v1")
    return mojax_envs.from_gymnax(
        env, params.replace(**chosen), objectives=("moved", "push"), reward=reward
    )


def test_gymnax_shows_the_fall_that_ends_an_episode():
    seen = collect(cart_pole(), 1, 40)
    assert seen.terminated.sum() >= 3
    assert (np.abs(seen.next_features[seen.terminated, 2]) > np.radians(12)).all()
    starts = seen.features[1:][seen.terminated[:-1], 2]
    assert len(set(starts)) == len(starts)
    np.testing.assert_allclose(
        seen.reward[:, 0], (seen.next_features - seen.features)[:, 0], atol=1e-6
    )


def test_gymnaxs_time_limit_is_not_an_end():
    seen = collect(cart_pole(max_steps_in_episode=3), 1, 9)
    assert seen.done.tolist() == [False, False, True] * 3
    assert not seen.terminated.any()


def test_wrappers_that_would_be_skipped_are_refused():
    with pytest.raises(mojax.InputError, match="without wrappers"):
        mojax_envs.from_gymnax(LogWrapper(gymnax.make("CartPole-v1")[0]), objectives=("a",))
    with pytest.raises(mojax.InputError, match="action_repeat"):
        mojax_envs.from_brax(training.wrap(Counter(3), action_repeat=2), objectives=("a", "b"))


def test_mjx_follows_mujoco_within_the_models_own_action_range():
    env, data = adapted("mjx"), mujoco.MjData(model := mujoco.MjModel.from_xml_string(SLIDER))
    assert env.spec.action_space == mojax.Box([0], [3])
    seen = collect(env, jnp.array([2.0]), 5)
    data.qpos, data.ctrl = seen.features[0, :1], 2
    for features in seen.next_features:
        mujoco.mj_step(model, data, 3)
        np.testing.assert_allclose(features, [*data.qpos, *data.qvel], rtol=1e-4)
    np.testing.assert_allclose(seen.reward[:, 0], seen.next_features[:, 1])


def test_an_actuator_without_a_range_is_refused():
    model = mujoco.MjModel.from_xml_string(SLIDER.replace('ctrlrange="0 3"', ""))
    with pytest.raises(mojax.InputError, match="actuator 0 has none"):
        mojax_envs.from_mjx(model, objectives=("a",), reward=lambda *_: 0)


def test_nested_integer_and_matrix_observations_and_any_action_range_train_and_load(tmp_path):
    result = mojax.train(mojax.make("mo-vmpo", Board(), steps=100_000, members=3), KEY)
    mojax.save(result, tmp_path)
    for lamp in (0, 1):
        seen = {"board": lamp * np.eye(2, dtype=int), "dials": {"lamp": lamp, "on": True}}
        actions = mojax.load(tmp_path).act(seen, np.eye(2))
        np.testing.assert_allclose(actions[:, 0], [[12 + 4 * lamp, -1], [12, -3]], atol=0.7)
