import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import logsumexp, softmax

import mojax


@pytest.mark.parametrize(("objectives", "snapshots"), [(2, 0), (3, 4)])
@settings(max_examples=10)
@given(seed=st.integers(0, 999), discount=st.floats(0, 0.95), temperature=st.floats(0.05, 2))
def test_it_converges_to_scalar_soft_value_iteration(
    objectives, snapshots, seed, discount, temperature
):
    random = np.random.default_rng(seed)
    transitions = random.dirichlet(np.full(7, 0.2), (7, 3))
    rewards = random.normal(size=(7, 3, objectives))
    preferences = mojax.preferences.spread(6, objectives)
    policies, values = mojax.soft_policy_iteration(
        transitions, rewards, preferences, discount, temperature, snapshots=snapshots
    )
    for weights, policy, value in zip(preferences, policies, values, strict=True):
        scalar = np.zeros((7, 3))
        for _ in range(400):
            soft = temperature * logsumexp(scalar / temperature, axis=1)
            scalar = rewards @ weights + discount * transitions @ soft
        np.testing.assert_allclose(value @ weights, scalar, atol=1e-3)
        np.testing.assert_allclose(policy, softmax(scalar / temperature, axis=1), atol=1e-3)
