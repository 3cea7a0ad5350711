import jax
import jax.numpy as jnp
import numpy as np
import pytest
import rlax
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special
from toys import assert_close

from mojax.algorithms import vmpo
from mojax.algorithms.policy_loss import Minibatch
from mojax.distributions import Categorical, Gaussian

LOSS = vmpo.Literal(epsilon=0.1, mean_bound=0.01, spread_bound=1e-5)


def gaussian_case(random):
    old, new = (Gaussian(*jnp.asarray(0.3 * random.normal(size=(2, 32, 3)))) for _ in range(2))
    samples = jnp.asarray(random.normal(size=(32, 3)))

    def oracle(new):
        def kl(mean, log_deviation):
            return rlax.multivariate_normal_kl_divergence(
                old.mean, jnp.exp(old.log_deviation), mean, jnp.exp(log_deviation)
            )

        density = jax.scipy.stats.norm.logpdf(samples, new.mean, jnp.exp(new.log_deviation))
        return density.sum(-1), [kl(new.mean, old.log_deviation), kl(old.mean, new.log_deviation)]

    return old, new, samples, oracle


def categorical_case(random):
    old, new = (Categorical(jax.nn.log_softmax(random.normal(size=(32, 4)))) for _ in range(2))
    samples = jnp.asarray(random.integers(4, size=32))

    def oracle(new):
        kl = jax.scipy.special.rel_entr(jnp.exp(old.logits), jnp.exp(new.logits)).sum(-1)
        return new.logits[jnp.arange(32), samples], [kl]

    return old, new, samples, oracle


@pytest.mark.parametrize("case", [gaussian_case, categorical_case])
@pytest.mark.parametrize("seed", range(3))
def test_one_objective_is_rlaxs_vmpo_in_value_and_gradient(case, seed):
    random = np.random.default_rng(seed)
    old, new, samples, oracle = case(random)
    advantages = jnp.asarray(random.normal(size=32))
    duals = {
        "temperatures": jnp.asarray(random.uniform(0.3, 2, 1)),
        "multipliers": jnp.asarray(random.uniform(0.3, 2, len(oracle(new)[1]))),
    }

    def ours(duals, new):
        return LOSS(duals, new, Minibatch(old, samples, advantages[:, None]), jnp.ones(1), 0)[0]

    def theirs(duals, new):
        log_probabilities, divergences = oracle(new)
        penalties = map(rlax.LagrangePenalty, duals["multipliers"], [0.01, 1e-5])
        temperature = rlax.LagrangePenalty(duals["temperatures"][0], 0.1)
        constraints = list(zip(divergences, penalties, strict=True))
        return rlax.vmpo_loss(log_probabilities, advantages, temperature, constraints)[0].mean()

    assert_close(*(jax.value_and_grad(loss, (0, 1))(duals, new) for loss in (ours, theirs)), 1e-5)


def test_each_objective_has_its_own_top_half_and_temperature():
    advantages = jnp.log(jnp.array([[1.0, 16], [2, 4], [3, 1], [6, 1]]))
    weights, loss = vmpo.expectation_step(advantages, jnp.array([1.0, 2]), jnp.array([0.1, 0.3]))
    np.testing.assert_allclose(weights.T, [[0, 0, 1 / 3, 2 / 3], [2 / 3, 1 / 3, 0, 0]], atol=1e-6)
    assert loss == pytest.approx(0.1 + np.log(4.5) + 2 * (0.3 + np.log(3)))


@given(st.integers(0, 99), st.sampled_from([0.01, 0.1, 1.0]), st.sampled_from([1e-6, 1.0, 1e6]))
def test_solved_weights_minimise_the_dual_in_any_units(seed, epsilon, unit):
    advantages = np.random.default_rng(seed).standard_t(4, 256)

    def dual(eta):
        return eta * (epsilon + special.logsumexp(advantages / eta) - np.log(256))

    eta = optimize.minimize_scalar(dual, bounds=(1e-3, 1e3)).x
    weights = jax.jit(vmpo.solved_weights)(unit * advantages, epsilon)
    assert np.abs(weights - special.softmax(advantages / eta)).sum() < 0.01


def test_equal_advantages_get_equal_weights():
    np.testing.assert_allclose(vmpo.solved_weights(jnp.full(8, 3.0), 0.1), 1 / 8)
