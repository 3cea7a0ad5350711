import jax
import jax.numpy as jnp
import numpy as np
import pytest
from toys import Targets, counter, unseen_clock

import mojax
from mojax.algorithms import experience
from mojax.population import Member
from mojax.rollout import Transitions

KEY, HALF = jax.random.key(0), jnp.full(2, 0.5)
SMALL = {"hidden_sizes": (16,), "batch_size": 32, "rollout_length": 4, "replay_size": 500}


def trained(learner, env, iterations):
    def iterate(member, key):
        return learner.step(key, env, member, {}, 0.0)

    @jax.jit
    def train():
        member = Member(*learner.init(KEY, env, HALF), HALF, HALF, 0)
        return jax.lax.scan(iterate, member, jax.random.split(KEY, iterations))[0].agent

    return train()


@pytest.mark.parametrize(
    ("env", "total"),
    [
        (unseen_clock(counter(horizon=3)), 1 / (1 - 0.8)),
        (counter(horizon=3, ends_at=3), 1 + 0.8 + 0.64),
    ],
    ids=["time-limit", "end-on-the-limit"],
)
@pytest.mark.parametrize(
    ("method", "cold"),
    [
        ("mo-sac", {"initial_temperature": 1e-6}),
        ("capql", {"temperature": 0}),
        ("cn-der", {}),
        ("mo-mpo", {}),
    ],
)
def test_each_value_tends_to_the_discounted_sum(method, cold, env, total):
    chosen = {"discount": 0.8, "random_steps": 0, "updates": 8, **cold}
    learner = mojax.make(method, env, target_rate=0.05, environments=4, **SMALL | chosen).learner
    agent = trained(learner, env, 300)
    inputs = learner.actor(env.spec).inputs(agent.policy, jnp.array([[0, 0.5]]), HALF)
    if agent.critic:
        values = learner.critic(env.spec).values(agent.critic, inputs, None)
    else:
        values = learner.actor(env.spec).values(agent.networks.actor, inputs)
    values = values.reshape(-1, 2).mean(axis=0) * agent.scale
    np.testing.assert_allclose(values, [total, -2 * total], rtol=0.03)


@pytest.mark.parametrize(("environments", "updates"), [(3, 2), (16, 13)])
def test_no_snapshot_or_target_update_is_skipped(environments, updates):
    """With frozen critics the target's gap shrinks by a tenth on each update, which counts them."""
    env, iterations = Targets(), 2 + 26 // updates
    chosen = {"environments": environments, "updates": updates, "random_steps": 8 * environments}
    chosen |= {"snapshots": 9, "snapshot_start": 6, "snapshot_interval": 5, "target_rate": 0.1}
    learner = mojax.make("q-pensieve", env, learning_rate=0, **SMALL | chosen).learner

    class Offset(type(learner)):
        def init(self, *arguments):
            agent, worker = super().init(*arguments)
            return agent.replace(target=jax.tree.map(lambda x: x + 1, agent.target)), worker

    agent = trained(Offset(**vars(learner)), env, iterations)
    assert agent.memory.snapshots.filled.sum() == (26 - 6) // 5
    np.testing.assert_allclose(agent.target.critic[0]["bias"], 0.9**26, rtol=1e-4)


def test_returns_stop_at_an_end_a_limit_an_aimless_step_and_a_failure():
    steps = np.arange(12)[:, None]
    at = lambda *times: jnp.isin(steps, jnp.array(times))  # noqa: E731
    features = steps[..., None].astype("float32")
    now, then = (np.concatenate([x, 0 * x + 1], axis=-1) for x in (features, features + 1))
    seen = Transitions(now, features, features + 1, then, at(1), at(1, 3, 10), at(10))
    rows = experience.several_steps(seen, at(8), steps=3, discount=0.5)
    assert rows.next_features.ravel().tolist() == [2, 2, 4, 4, 7, 8, 8, 8, 10, 10, 11, 12]
    assert rows.reward.ravel().tolist()[:6] == [2, 2, 5, 4, 5 + 3 + 1.75, 6 + 3.5 + 2]
    assert rows.discount.tolist()[:6] == [0, 0, 0.25, 0.5, 0.125, 0.125]
    assert np.flatnonzero(rows.usable == 0).tolist() == [10]


def test_lasting_noise_is_standard_and_lasts_as_long_as_asked():
    noise = np.asarray(experience.lasting_noise(KEY, jnp.zeros((3, 40)), 4000, persistence=16))
    np.testing.assert_allclose(noise.std(axis=(0, 2)), 1, atol=0.03)
    np.testing.assert_allclose(
        (noise[1:] * noise[:-1]).mean((0, 2)), [0, 3 / 4, 15 / 16], atol=0.04
    )
