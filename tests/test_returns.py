import jax.numpy as jnp
import numpy as np
import rlax

from mojax.returns import generalized_advantages


def test_agrees_with_rlax_for_each_objective():
    random = np.random.default_rng(0)
    rewards, values = random.normal(size=(20, 3)), random.normal(size=(21, 3))
    ended = random.random(20) < 0.2
    ours = generalized_advantages(rewards, values[:-1], values[1:], ended, ended, 0.9, 0.8)
    for k in range(3):
        theirs = rlax.truncated_generalized_advantage_estimation(
            rewards[:, k], 0.9 * ~ended, 0.8, values[:, k]
        )
        np.testing.assert_allclose(ours[:, k], theirs, atol=1e-5)


def test_a_time_limit_bootstraps_and_cuts_the_trace():
    ones, done = jnp.ones((3, 1)), jnp.array([False, True, False])
    limited = generalized_advantages(ones, 0 * ones, 10 * ones, done & False, done, 0.5, 1.0)
    ended = generalized_advantages(ones, 0 * ones, 10 * ones, done, done, 0.5, 1.0)
    assert limited.ravel().tolist() == [6 + 3, 6, 6]
    assert ended.ravel().tolist() == [6 + 0.5, 1, 6]
