import jax
import jax.numpy as jnp
import numpy as np
import pytest
from toys import counter, unseen_clock

import mojax
from mojax.critics import Critic
from mojax.population import Member


@pytest.mark.parametrize("preset", ["default", "paper"])
@pytest.mark.parametrize(
    ("env", "total"),
    [
        (unseen_clock(counter(horizon=3)), 1 / (1 - 0.8)),
        (counter(horizon=3, ends_at=3), 1 + 0.8 + 0.64),
    ],
    ids=["time-limit", "end-on-the-limit"],
)
def test_each_value_tends_to_the_discounted_sum(preset, env, total):
    chosen = {"discount": 0.8, "learning_rate": 3e-3, "environments": 4, "hidden_sizes": (16,)}
    learner, key = mojax.make("mo-vmpo", env, preset=preset, **chosen).learner, jax.random.key(0)

    half = jnp.full(2, 0.5)

    @jax.jit
    def start_values():
        def iterate(member, key):
            return learner.step(key, env, member, {}, 0.0)

        member = Member(*learner.init(key, env, half), half, half, 0)
        agent = jax.lax.scan(iterate, member, jax.random.split(key, 400))[0].agent
        actor = learner.actor(env.spec)
        inputs = actor.inputs(agent.policy, jnp.array([0, 0.5]))
        return agent.values.restore(Critic(actor.network).values(agent.critic, inputs))

    np.testing.assert_allclose(start_values(), [total, -2 * total], rtol=0.02)
