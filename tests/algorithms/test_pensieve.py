"""The losses against the paper's equations, written out with loops and SciPy's densities."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.stats import norm
from toys import Targets, assert_close, shaken

import mojax
from mojax.algorithms.experience import Experience
from mojax.algorithms.replay_loss import Setup

KEY, HALF, BATCH = jax.random.key(0), jnp.full(2, 0.5), 9


def case(method, discrete=False, **chosen):
    """An agent with random weights, and two of its snapshots filled if it has any."""
    env = Targets(discrete=discrete)
    chosen |= {"hidden_sizes": (8,), "batch_size": BATCH, "mixed_batches": True, "replay_size": 1}
    learner = mojax.make(method, env, preset="paper", initial_temperature=0.3, **chosen).learner
    agent = learner.init(KEY, env, HALF)[0]
    policy = agent.policy | {"parameters": shaken(agent.policy["parameters"], 0)}
    agent = agent.replace(policy=policy, target=shaken(agent.target, 1))
    critics = [shaken(agent.critic, seed) for seed in (2, 3, 4)]
    for critic in critics[1:] if agent.memory else ():
        ring = agent.memory.snapshots.push(agent.replace(critic=critic).snapshot(HALF))
        agent = agent.replace(memory=agent.memory._replace(snapshots=ring))
    agent = agent.replace(critic=critics[0])
    setup = Setup(learner.actor(env.spec), learner.critic(env.spec), learner.region, HALF, 0, {}, 0)
    return learner.loss, agent, setup, learner.loss.draw(KEY, setup, BATCH), critics


def outcomes(setup, policy, parameters, state, weights, noise):
    """One state's actions, each with its weight and its log-probability."""
    pi = setup.actor.distribution(parameters, setup.actor.inputs(policy, state, weights))
    if hasattr(pi, "logits"):
        return [(jnp.eye(5)[a], jnp.exp(pi.logits[a]), pi.logits[a]) for a in range(5)]
    inner = pi.mean + jnp.exp(pi.log_deviation) * noise
    density = norm.logpdf(inner, pi.mean, jnp.exp(pi.log_deviation)) + 2 * jnp.log(jnp.cosh(inner))
    return [(jnp.tanh(inner), 1, density.sum())]


def twins(setup, policy, critic, state, action, weights):
    inputs = setup.actor.inputs(policy, state[None], weights)
    return setup.critic.taken(critic, inputs, action[None])[:, 0]


STATES = np.random.default_rng(0).normal(size=(2, BATCH, 2)).astype("float32")


def actor_loss_and_gradient(loss, agent, setup, draws):
    function = lambda p: loss.actor_loss(p, agent, STATES[0], draws, setup)[0]  # noqa: E731
    return jax.jit(jax.value_and_grad(function))(agent.policy["parameters"])


@pytest.mark.parametrize("discrete", [False, True])
@pytest.mark.parametrize(("method", "consulted"), [("q-pensieve", 3), ("mo-sac", 1)])
def test_the_actors_loss_and_gradient_are_a_naive_loops(method, consulted, discrete):
    loss, agent, setup, draws, critics = case(method, discrete)

    def one(parameters, state, weights, others, noise):
        total = 0
        for action, chance, log in outcomes(setup, agent.policy, parameters, state, weights, noise):
            utilities = [
                (twins(setup, agent.policy, critic, state, action, other) @ weights).min()
                for critic in critics[:consulted]
                for other in [weights, *others]
            ]
            total += chance * (0.3 * log - jnp.stack(utilities).max())
        return total

    def naive(parameters):
        each = jax.vmap(one, (None, 0, 0, 1, 0))
        return each(parameters, STATES[0], draws.weights, draws.others, draws.noise).mean()

    assert len(draws.others) == (4 if method == "q-pensieve" else 0)
    expected = jax.jit(jax.value_and_grad(naive))(agent.policy["parameters"])
    assert_close(actor_loss_and_gradient(loss, agent, setup, draws), expected)


def test_with_one_preference_and_no_snapshots_it_is_mo_sac():
    bare, plain = case("q-pensieve", snapshots=0, other_preferences=0), case("mo-sac")
    assert_close(actor_loss_and_gradient(*bare[:4]), actor_loss_and_gradient(*plain[:4]), 0)


@pytest.mark.parametrize("discrete", [False, True])
def test_the_critics_loss_takes_the_lower_twins_whole_vector(discrete):
    loss, agent, setup, draws, _ = case("q-pensieve", discrete)
    actions = jnp.eye(5)[jnp.arange(BATCH) % 5] if discrete else jnp.linspace(-1, 1, BATCH)[:, None]
    discounts, usable = 0.9 * (jnp.arange(BATCH) > 2), 1.0 * (jnp.arange(BATCH) != 5)
    batch = Experience(
        STATES[0], actions, STATES[0] - STATES[1], STATES[1], discounts, usable, HALF * STATES[0]
    )

    def one(row, weights, noise):
        target, policy = row.reward, agent.policy
        for action, chance, log in outcomes(
            setup, policy, policy["parameters"], row.next_features, weights, noise
        ):
            later = twins(setup, policy, agent.target.critic, row.next_features, action, weights)
            target += row.discount * chance * (later[(later @ weights).argmin()] - 0.3 * log)
        now = twins(setup, policy, agent.critic, row.features, row.action, weights)
        return row.usable * ((now - target) ** 2 @ weights).sum()

    expected = jax.jit(jax.vmap(one))(batch, draws.weights, draws.next_noise).mean()
    assert_close(
        jax.jit(lambda: loss.critic_loss(agent.critic, agent, batch, draws, setup))(), expected
    )


@pytest.mark.parametrize(("unit", "margin", "wins"), [(1.1, 0, 1), (1.1, 0.2, 0), (0.9, 0, 0)])
def test_a_snapshot_is_read_in_its_own_units_and_must_clear_the_margin(unit, margin, wins):
    loss, agent, setup, draws, _ = case("mo-sac", snapshots=1, snapshot_margin=margin)
    agent = agent.replace(critic=[twin | {"bias": twin["bias"] + 99} for twin in agent.critic])
    ring = agent.memory.snapshots.push(agent.replace(scale=unit * agent.scale).snapshot(HALF))
    agent = agent.replace(memory=agent.memory._replace(snapshots=ring))
    _, metrics = loss.actor_loss(agent.policy["parameters"], agent, STATES[0], draws, setup)
    assert metrics["critic_wins"].tolist() == pytest.approx([1 - wins, wins])
