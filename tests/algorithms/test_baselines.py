"""Each baseline's distinguishing step, against loops or against rlax."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import rlax
from toys import Targets, assert_close, shaken

import mojax
from mojax.algorithms.experience import Experience
from mojax.algorithms.mpo import _fit, action_weights
from mojax.algorithms.policy_loss import Minibatch
from mojax.algorithms.ppo import Proximal
from mojax.algorithms.replay_loss import Setup
from mojax.distributions import Gaussian
from mojax.normalize import Moments

KEY, HALF, ROWS = jax.random.key(0), jnp.full(2, 0.5), 12


def case(method, discrete, **chosen):
    """A loss, an agent whose networks and targets are random and unlike, and a batch."""
    env, random = Targets(discrete=discrete), np.random.default_rng(0)
    learner = mojax.make(method, env, hidden_sizes=(8,), **chosen).learner
    agent = jax.jit(lambda: learner.init(KEY, env, HALF)[0])()
    actor, critic = shaken(agent.networks, 0)
    policy = agent.policy | {"parameters": actor}
    agent = agent.replace(policy=policy, critic=critic, target=shaken(agent.target, 1))
    setup = Setup(
        learner.actor(env.spec), learner.critic(env.spec), learner.region, HALF, 0, {}, 0.5
    )
    now, reward, then = random.normal(size=(3, ROWS, 2)).astype("float32")
    action = np.eye(5)[random.integers(5, size=ROWS)] if discrete else now[:, :1].clip(-1, 1)
    discount, weights = 0.9 * (np.arange(ROWS) > 1), random.dirichlet([1, 1], ROWS)
    batch = Experience(now, action, reward, then, discount, np.ones(ROWS), weights)
    return learner.loss, agent, batch, learner.loss.draw(KEY, setup, ROWS), setup


def tables(setup, agent, networks, features, weights):
    """Q[row, action, objective] of a discrete agent."""
    return np.asarray(
        setup.actor.values(networks.actor, setup.actor.inputs(agent.policy, features, weights))
    )


def test_the_envelope_target_is_the_best_over_actions_and_preferences():
    loss, agent, batch, draws, setup = case("envelope", True, other_preferences=3, homotopy=0.8)
    candidates, expected, winners = [draws.weights, *draws.others], [], set()
    online, slow = (
        [tables(setup, agent, networks, batch.next_features, other) for other in candidates]
        for networks in (agent.networks, agent.target)
    )
    for row, weights in enumerate(np.asarray(draws.weights)):
        _, other, action = max(
            (weights @ online[n][row, a], n, a) for n in range(4) for a in range(5)
        )
        expected.append(batch.reward[row] + batch.discount[row] * slow[other][row, action])
        winners.add(other)
    assert len(winners) > 2
    np.testing.assert_allclose(loss.target(agent, batch, draws, setup), expected, atol=1e-5)

    own = tables(setup, agent, agent.networks, batch.features, draws.weights)
    errors = own[np.arange(ROWS), batch.action.argmax(axis=1)] - expected
    total = 0.6 * (errors**2).mean() + 0.4 * ((errors * draws.weights).sum(axis=1) ** 2).mean()
    assert loss((agent.networks, 0), agent, batch, draws, setup)[0] == pytest.approx(
        float(total), 1e-4
    )


def test_cn_der_trains_each_row_under_two_preferences_with_double_q_targets():
    loss, agent, batch, draws, setup = case("cn-der", True)
    rows, errors = np.arange(ROWS), []
    for weights in (np.asarray(draws.weights), batch.preference):
        online, slow = (
            tables(setup, agent, networks, batch.next_features, weights)
            for networks in (agent.networks, agent.target)
        )
        later = slow[rows, (online * weights[:, None]).sum(axis=-1).argmax(axis=1)]
        own = tables(setup, agent, agent.networks, batch.features, weights)
        errors.append(
            own[rows, batch.action.argmax(1)] - batch.reward - batch.discount[:, None] * later
        )
    total, metrics = loss((agent.networks, 0), agent, batch, draws, setup)
    assert total == pytest.approx(np.square(errors).mean(), 1e-4)
    utilities = (np.array(errors) * [draws.weights, batch.preference]).sum(axis=-1)
    np.testing.assert_allclose(metrics["errors"], np.abs(utilities).mean(axis=0), atol=1e-5)


def test_gpi_takes_the_best_continuous_action_of_the_supports_policies():
    loss, agent, batch, _, setup = case("gpi-ls", False, other_preferences=16)
    setup, options = setup._replace(shared={"support": jnp.eye(2)}), []
    for other in (batch.preference, *jnp.eye(2)):
        inputs = setup.actor.inputs(agent.policy, batch.features, other)
        action = setup.actor.distribution(agent.networks.actor, inputs).mode()
        utility = (setup.critic.taken(agent.critic, inputs, action)[0] * batch.preference).sum(1)
        options.append((action[:, 0], utility))
    actions, utilities = np.transpose(options, (1, 0, 2))
    assert utilities.argmax(axis=0).any()  # so the row's own policy is not always the best
    chosen = loss.behaviour(KEY, agent, batch.features, batch.preference, setup).mean[:, 0]
    np.testing.assert_allclose(
        chosen, actions[utilities.argmax(axis=0), np.arange(ROWS)], atol=1e-5
    )


def test_capql_adds_entropy_to_each_objective_under_the_rows_own_weights():
    loss, agent, batch, draws, setup = case("capql", True, temperature=0.3)

    def soft(critic, features):
        inputs = setup.actor.inputs(agent.policy, features, batch.preference)
        logs = setup.actor.distribution(agent.networks.actor, inputs).logits
        twins = np.asarray(setup.critic.values(critic, inputs, None))
        entropy = -(np.exp(logs) * logs).sum(axis=1, keepdims=True)
        return twins, np.einsum("ra,rak->rk", np.exp(logs), np.minimum(*twins)) + 0.3 * entropy

    (own, value), (_, later) = (
        soft(agent.critic, batch.features),
        soft(agent.target.critic, batch.next_features),
    )
    errors = (
        own[:, np.arange(ROWS), batch.action.argmax(1)]
        - batch.reward
        - batch.discount[:, None] * later
    )
    total = 2 * (errors**2).mean() - (value * batch.preference).sum(axis=1).mean()
    assert loss((agent.networks, 0), agent, batch, draws, setup)[0] == pytest.approx(
        float(total), 1e-4
    )


def test_mo_mpos_weights_and_temperature_gradients_are_rlaxs_for_each_objective():
    values = np.random.default_rng(0).normal(size=(6, 20, 3)).astype("float32") * [1, 5, 0.2] + 3
    temperatures, epsilons = jnp.array([0.7, 2, 0.1]), jnp.array([0.01, 0.1, 0])

    def theirs(temperature, k):
        penalty = rlax.LagrangePenalty(temperature, epsilons[k])
        losses, weights, _ = rlax.mpo_compute_weights_and_temperature_loss(
            values[..., k].T, penalty, lambda x: x
        )
        return losses.mean(), weights.T

    def ours(temperatures):
        return action_weights(values, np.full((6, 20), -np.log(20)), temperatures, epsilons)[::-1]

    slopes, weights = jax.grad(ours, has_aux=True)(temperatures)
    for k in range(3):
        slope, expected = jax.grad(theirs, has_aux=True)(temperatures[k], k)
        np.testing.assert_allclose(weights[..., k], expected, atol=1e-5)
        assert slopes[k] == pytest.approx(float(slope), abs=1e-4)


def test_mo_mpos_fit_has_the_gradient_of_a_sum_over_the_actions():
    random = np.random.default_rng(0)
    old, new = (Gaussian(*0.5 * random.normal(size=(2, 6, 1, 3))) for _ in range(2))
    actions, weights = old.sample(random.normal(size=(6, 7, 3))), random.random((6, 7))

    def plain(new):
        density = jax.scipy.stats.norm.logpdf
        moved = density(actions, new.mean, jnp.exp(old.log_deviation))
        spread = density(actions, old.mean, jnp.exp(new.log_deviation))
        return (weights[..., None] * (moved + spread)).sum()

    ours = jax.grad(lambda new: _fit(old, new, actions, weights).sum())(new)
    assert_close(ours, jax.grad(plain)(new), 1e-4)


def test_ppo_is_rlaxs_clipped_loss_on_the_standardised_weighted_advantage():
    noise, shift, *advantages = np.random.default_rng(0).normal(size=(4, 50, 1)).astype("float32")
    loss, old = Proximal(overshoot_penalty=0.0), Gaussian(0 * noise, 0 * noise)
    new, scalar = (
        old.replace(mean=0.4 * shift),
        0.25 * advantages[0] / 2 + 0.75 * advantages[1] / 10,
    )
    shared = {"scale": jnp.array([2, 10])}
    targets = loss.targets(np.hstack(advantages), np.array([0.25, 0.75]), Moments.empty(2), shared)
    ratios = np.exp((noise**2 - (noise - new.mean) ** 2) / 2).ravel()
    expected = rlax.clipped_surrogate_pg_loss(
        ratios, (scalar.ravel() - scalar.mean()) / scalar.std(), 0.2
    )
    total, _ = loss(jnp.full(1, -50.0), new, Minibatch(old, noise, targets), HALF, 0)
    assert total == pytest.approx(float(expected), abs=1e-5)
