import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import integrate, stats

import mojax
from mojax.critics import Critic
from mojax.distributions import Categorical, Gaussian
from mojax.networks import MLP, Actor
from mojax.normalize import Moments

NETWORK = MLP((4,), "tanh")


def test_moments_are_those_of_all_rows():
    rows = np.random.default_rng(0).normal(5, [1, 1000], (4, 50, 2)).astype("float32")
    moments = Moments.empty(2)
    for batch in rows:
        moments = moments.update(batch)
    np.testing.assert_allclose(moments.mean, rows.mean(axis=(0, 1)), rtol=1e-4)
    np.testing.assert_allclose(moments.deviation, rows.std(axis=(0, 1)), rtol=1e-4)


def test_gaussian_agrees_with_scipy():
    old = Gaussian(jnp.array([0.3]), jnp.log(jnp.array([0.5])))
    new = Gaussian(jnp.array([-0.1]), jnp.log(jnp.array([0.8])))
    ours = stats.norm(0.3, 0.5)

    def divergence(other):
        return integrate.quad(lambda x: ours.pdf(x) * (ours.logpdf(x) - other.logpdf(x)), -9, 9)[0]

    expected = [divergence(stats.norm(-0.1, 0.5)), divergence(stats.norm(0.3, 0.8))]
    np.testing.assert_allclose(old.divergences(new), expected, rtol=1e-5)
    assert old.log_probability(jnp.array([1.0])) == pytest.approx(ours.logpdf(1), rel=1e-5)


def test_categorical_agrees_with_scipy():
    p, q = np.array([0.1, 0.2, 0.7]), np.array([0.5, 0.25, 0.25])
    old = Categorical(jnp.log(p))
    assert old.divergences(Categorical(jnp.log(q)))[0] == pytest.approx(
        stats.entropy(p, q), rel=1e-5
    )
    samples = old.sample(Categorical.noise(jax.random.key(0), (20_000, 3)))
    np.testing.assert_allclose(np.bincount(samples) / 20_000, p, atol=0.01)


def test_changing_the_critics_units_keeps_its_values():
    critic, inputs = Critic(NETWORK), jnp.arange(6.0).reshape(2, 3)
    parameters = jax.tree.map(lambda x: x + 0.3, critic.init(jax.random.key(0), 3, 2))
    old = Moments(jnp.array([1.0, -5.0]), jnp.array([4.0, 0.01]), 1)
    new = Moments(jnp.array([30.0, 2.0]), jnp.array([100.0, 9.0]), 2)
    after = new.restore(critic.values(critic.change_units(parameters, old, new), inputs))
    np.testing.assert_allclose(after, old.restore(critic.values(parameters, inputs)), rtol=1e-5)


def test_actions_come_in_the_tasks_own_range_and_shape():
    actor = Actor((1,), mojax.Box([[0, -8]], [[10, -4]]), NETWORK)
    samples = jnp.array([[-1, 0], [0.5, 7]])
    assert actor.action(samples).tolist() == [[[0, -6]], [[7.5, -4]]]


def test_dict_and_matrix_observations_are_flattened_and_wrong_shapes_refused():
    actor = Actor({"a": (), "b": (2, 2)}, mojax.Discrete(2), NETWORK)
    observation = {"b": np.arange(4).reshape(1, 2, 2), "a": np.array([9])}
    assert actor.features(observation).tolist() == [[9, 0, 1, 2, 3]]
    with pytest.raises(mojax.InputError, match="expected observations of shape"):
        actor.features(observation | {"b": np.zeros((1, 4))})
