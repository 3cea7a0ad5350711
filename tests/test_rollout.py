import jax
import jax.numpy as jnp
import numpy as np
import pytest
from toys import counter

import mojax
from mojax.rollout import Rollout

KEY = jax.random.key(0)


def idle(features):
    return jnp.zeros(len(features), "int32")


def collect(env, length=12, count=3):
    rollout = Rollout(env, jnp.asarray)
    slots = rollout.start(jax.random.key(1), count)
    noise = jnp.zeros((length, count))
    return rollout.collect(KEY, slots, lambda features, _: (idle(features), None), noise)[1]


def test_the_last_observation_is_kept_at_a_time_limit():
    seen = collect(counter(horizon=4))
    assert seen.features[:6, 0, 0].tolist() == [0, 1, 2, 3, 0, 1]
    assert seen.next_features[:6, 0, 0].tolist() == [1, 2, 3, 4, 1, 2]
    assert seen.done[:6, 0].tolist() == [0, 0, 0, 1, 0, 0]
    assert not seen.terminated.any()


def test_an_end_on_the_time_limit_is_an_end():
    seen = collect(counter(horizon=4, ends_at=4))
    assert seen.terminated[:, 0].tolist() == [0, 0, 0, 1] * 3


@pytest.mark.parametrize("ends_at", [1, 3, None])
def test_successive_episodes_start_differently(ends_at):
    seen = collect(counter(horizon=4, ends_at=ends_at))
    for slot in np.swapaxes(seen.features, 0, 1):
        tags = slot[slot[:, 0] == 0, 1]
        assert len(set(tags.tolist())) == len(tags) == 12 // (ends_at or 4)


def test_a_non_finite_step_is_flagged_and_restarts_its_episode():
    seen = collect(counter(horizon=9, breaks_at=3))
    assert seen.failed[:, 0].tolist() == [0, 0, 1] * 4
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(seen))


@pytest.mark.parametrize(
    ("ends_at", "discount", "total"), [(None, 1.0, 4), (2, 1.0, 2), (3, 0.5, 1 + 0.5 + 0.25)]
)
def test_identical_episodes_report_identical_returns(ends_at, discount, total):
    rollout = Rollout(counter(horizon=4, ends_at=ends_at), jnp.asarray)
    episodes = rollout.evaluate(KEY, rollout.start(KEY, 2), idle, discount)
    assert episodes.returns.tolist() == [[total, -2 * total]] * 2
    assert episodes.info["episode_length"].tolist() == [ends_at or 4] * 2


def test_a_limit_cuts_training_episodes_short_as_a_time_limit_does():
    rollout, key = mojax.Rollout(counter(100), lambda x: x, limit=3), jax.random.key(0)
    behave = lambda features, _: (jnp.zeros(1, int), None)  # noqa: E731
    _, seen = rollout.collect(key, rollout.start(key, 1), behave, jnp.zeros((7, 1)))
    assert seen.next_features[:, 0, 0].tolist() == [1, 2, 3, 1, 2, 3, 1]
    assert not seen.terminated.any()


@pytest.mark.parametrize(("negligible", "total"), [(0, 2 - 2**-9), (0.2, 1.75)])
def test_an_evaluation_can_leave_out_what_the_discount_makes_negligible(negligible, total):
    rollout, key = mojax.Rollout(counter(10), lambda x: x), jax.random.key(0)
    slots, act = rollout.start(key, 1), lambda features: jnp.zeros(1, int)
    assert rollout.evaluate(key, slots, act, 0.5, negligible=negligible).returns[0, 0] == total
