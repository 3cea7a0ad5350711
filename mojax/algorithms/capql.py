"""Concave-augmented Pareto Q-learning (Lu, Herman and Yu, ICLR 2023).

An entropy bonus of fixed weight α is added to every objective. That makes the set of returns
strictly convex, so that each weight w has one best policy, which moves smoothly with w. A row
trains under the weights that it was collected with. With a' ~ π(·|s', w) and a ~ π(·|s, w):

    y      = r + γ [min_j Qtarget_j(s', a', w) - α log π(a'|s', w)]      (each objective's own min)
    critic = Σ_j |Q_j(s, a, w) - y|²
    actor  = α log π(a|s, w) - w · min_j Q_j(s, a, w)
"""

from jaxtyping import Array

from mojax.algorithms.experience import Experience
from mojax.algorithms.replay_loss import Agent, ReplayLoss, Setup
from mojax.settings import setting
from mojax.sums import total
from mojax.types import Key, PyTree


class Concave(ReplayLoss):
    """The loss of `capql`."""

    temperature: float = setting(0.02, "CAPQL's fixed weight of entropy", "[0, inf)")

    def draw(self, key: Key, setup: Setup, size: int) -> Array:
        return setup.actor.noise(key, (2, size))

    def __call__(
        self, learned: PyTree, agent: Agent, batch: Experience, draws: Array, setup: Setup
    ) -> tuple[Array, dict[str, Array]]:
        def soft_value(actor: PyTree, critic: PyTree, inputs: Array, noise: Array) -> Array:
            actions, chances, logs = setup.actor.distribution(actor, inputs).outcomes(noise)
            least = setup.critic.values(critic, inputs, actions).min(axis=0)
            return total(chances[..., None] * (least - self.temperature * logs[..., None]), axis=1)

        (actor, critic), weights = learned[0], batch.preference
        now = setup.actor.inputs(agent.policy, batch.features, weights)
        then = setup.actor.inputs(agent.policy, batch.next_features, weights)
        later = soft_value(agent.networks.actor, agent.target.critic, then, draws[1])
        target = batch.reward + batch.discount[:, None] * later
        errors = setup.critic.taken(critic, now, batch.action) - target
        critic_loss = (batch.usable * (errors**2).mean(axis=-1).sum(axis=0)).mean()
        utility = (weights * soft_value(actor, agent.critic, now, draws[0])).sum(axis=-1).mean()
        return critic_loss - utility, {"critic_loss": critic_loss}
