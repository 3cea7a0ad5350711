import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mojax.algorithms.experience import Experience
from mojax.algorithms.stores import Diverse, Recent, evicted
from mojax.replay import proportional
from mojax.rollout import Transitions

KEY = jax.random.key(0)


def rows_of(features):
    """Rows whose reward is their features."""
    ones = jnp.ones(len(features))
    return Experience(features, ones, features, features, ones, ones, features)


def empty(store, width, *sizes):
    return store.init(jax.tree.map(lambda x: x[0], rows_of(jnp.zeros((1, width)))), *sizes)


def test_balanced_replay_draws_a_rare_place_as_often_as_a_common_one():
    features = 1000 * (np.arange(1000) < 20)[:, None] * np.ones((1, 4), "float32")
    kept = empty(Recent(), 4, 1000, (1, 1), 1).push(rows_of(features))
    drawn, _ = Recent().sample(KEY, kept, (40, 100), 0)
    assert (drawn.reward > 0).mean() == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize("rows", [1, 7, 8, 9])
def test_rows_are_drawn_in_proportion_to_their_priorities(rows):
    priorities = np.array([3, 0, 0.5, 1, 0, 8, 0.01, 0, 2], "float32")[:rows]
    counts = np.bincount(proportional(KEY, priorities, (200_000,)), minlength=rows)
    expected = 200_000 * priorities / priorities.sum()
    assert (np.abs(counts - expected) <= 4 * np.sqrt(expected)).all()


evict = jax.jit(evicted)


@given(st.integers(0, 2**32 - 1))
def test_the_most_crowded_episode_is_evicted(seed):
    points = np.random.default_rng(seed).normal(size=(12, 3)) * [1, 1000, 0.001]
    distances = np.zeros(12)
    for column in points.T:
        for row, value in enumerate(column):
            above = min(column[column > value], default=np.inf)
            below = max(column[column < value], default=-np.inf)
            distances[row] += (above - below) / np.ptp(column)
    assert evict(points[:-1], np.ones(11, bool), points[-1]) == distances.argmin()
    assert evict(points[:-1], np.arange(11) != 4, points[-1]) == 4


@pytest.fixture(scope="module")
def kept():
    """Two environments play episodes of 3 steps, across batches of 4. One early episode is rich."""
    store, rewards = Diverse(diverse_episodes=2), np.ones((24, 2, 1), "float32")
    rewards[3:6, 1, 0] = 40, 50, 60
    done = np.arange(24)[:, None].repeat(2, axis=1) % 3 == 2

    def push(kept, batch):
        seen = Transitions(None, None, batch[0], None, None, batch[1], None)
        return store.push(kept, rows_of(batch[0].reshape(8, 1)), seen, 0.5), None

    batches = rewards.reshape(6, 4, 2, 1), done.reshape(6, 4, 2)
    return jax.lax.scan(push, empty(store, 1, 14, (4, 2), 5), batches)[0]


def test_a_rare_episode_outlives_the_latest_rows_whole(kept):
    assert sorted(kept.signatures.ravel().tolist()) == [1.75, 40 + 25 + 15]
    drawn, _ = Diverse().sample(KEY, kept, (4000,), 0)
    values, counts = np.unique(drawn.reward, return_counts=True)
    assert values.tolist() == [1, 40, 50, 60]
    np.testing.assert_allclose(counts / 4000, [17 / 20, 1 / 20, 1 / 20, 1 / 20], atol=0.02)


def test_errors_set_the_chances_and_weights_undo_them(kept):
    store, used = (
        Diverse(priority_exponent=0.5, priority_correction=1.0),
        np.flatnonzero(kept.priorities),
    )
    errors = np.where(used == 0, 15.99, 0.99)
    assert (store.revise(kept, used, errors, False).priorities == kept.priorities).all()
    drawn, places = store.sample(KEY, store.revise(kept, used, errors, True), (20_000,), 1)
    assert (places == 0).mean() == pytest.approx(4 / 23, abs=0.01)
    assert (drawn.usable * (places == 0)).mean() == pytest.approx(1 / 20, abs=0.003)
