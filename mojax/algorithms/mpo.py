"""MO-MPO (Abdolmaleki et al., ICML 2020). For each objective k, over actions a ~ π_old(·|s):

    q_k(a|s) ∝ exp(Q_k(s, a) / η_k)
    L_η,k    = η_k ε_k + η_k mean_s log E_a exp(Q_k(s, a) / η_k),    ε_k = ε w_k
    L_π      = -mean_s Σ_k Σ_a sg(q_k(a|s)) log π(a|s)

π_old is the target actor. A Gaussian's mean and spread are fitted apart, each within its own KL
bound. Discrete actions are summed over exactly. The critic is one network with an output for each
objective.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax.lax import stop_gradient
from jaxtyping import Array, Float

from mojax.algorithms.experience import Experience
from mojax.algorithms.policy_loss import constraint_loss, positive
from mojax.algorithms.replay_loss import Agent, ReplayLoss, Setup
from mojax.distributions import Categorical, Gaussian
from mojax.networks import Head
from mojax.settings import setting
from mojax.sums import total
from mojax.types import Key, PyTree, Spec


def action_weights(
    values: Float[Array, "batch actions objectives"],
    log_chances: Float[Array, "batch actions"],
    temperatures: Float[Array, "objectives"],
    epsilons: Float[Array, "objectives"],
) -> tuple[Float[Array, "batch actions objectives"], Float[Array, ""]]:
    """Returns sg(q_k), and the temperature loss Σ_k L_η,k less a constant."""
    # In float32, a value that all of a state's actions share would drown their differences.
    values = values - values.max(axis=1, keepdims=True)
    logits = values / temperatures + log_chances[..., None]
    loss = temperatures * (epsilons + jax.nn.logsumexp(logits, axis=1).mean(axis=0))
    return stop_gradient(jax.nn.softmax(logits, axis=1)), loss.sum()


class Distributional(ReplayLoss):
    """The loss of `mo-mpo`. Its duals are the logarithms of each η_k and of two multipliers."""

    action_samples: int = setting(
        10, "actions that are weighed in a state", "[2, 1024]", static=True
    )
    epsilon: float = setting(0.1, "KL budget of the E-step, split by the preference", "(0, inf)")
    mean_bound: float = setting(0.01, "KL bound on the mean, or on a discrete policy", "(0, inf)")
    spread_bound: float = setting(1e-4, "KL bound on the spread of a Gaussian policy", "(0, inf)")
    overshoot_penalty: float = setting(0.01, "weight of a mean beyond the bounds", "[0, inf)")
    dual_learning_rate: float = setting(0.03, "Adam's step size for the log-duals", "[0, inf)")

    def head(self, spec: Spec) -> Head:
        return "plain"

    def twins(self, spec: Spec) -> int:
        return 1

    def init(self, snapshot: PyTree) -> tuple[PyTree, None]:
        return (jnp.zeros_like(snapshot["scale"]), jnp.zeros(2, "float32")), None

    def project(self, duals: PyTree) -> PyTree:
        return jax.tree.map(lambda dual: dual.clip(-12, 7), duals)

    def draw(self, key: Key, setup: Setup, size: int) -> Array:
        """In mirrored pairs, which halves the drawing, and centres the samples on the mean."""
        half = setup.actor.noise(key, (size, (self.action_samples + 1) // 2))
        return jnp.concatenate([half, -half], axis=1)[:, : self.action_samples]

    def __call__(
        self, learned: PyTree, agent: Agent, batch: Experience, draws: Array, setup: Setup
    ) -> tuple[Array, dict[str, Array]]:
        (actor, critic), (log_temperatures, log_multipliers) = learned
        now = setup.actor.inputs(agent.policy, batch.features)
        then = setup.actor.inputs(agent.policy, batch.next_features)
        # The actions that the critic's target averages over are also the ones that are weighed.
        old, new = (setup.actor.distribution(p, then[:, None]) for p in (agent.target.actor, actor))
        actions, log_chances = _outcomes(old, draws)
        values = setup.critic.values(agent.target.critic, then, actions.clip(-1, 1))[0]

        later = total(jnp.exp(log_chances)[..., None] * values, axis=1)
        target = batch.reward + batch.discount[:, None] * later
        errors = setup.critic.taken(critic, now, batch.action)[0] - target
        critic_loss = (batch.usable * (errors**2).mean(axis=-1)).mean()

        weights, temperature_loss = action_weights(
            values, log_chances, positive(log_temperatures), self.epsilon * setup.centre
        )
        divergences = old.divergences(new).mean(axis=(0, 1))
        bounds, used = jnp.array([self.mean_bound, self.spread_bound]), slice(len(divergences))
        actor_loss = (
            constraint_loss(positive(log_multipliers[used]), divergences, bounds[used])
            + self.overshoot_penalty * new.overshoot().mean()
            - _fit(old, new, actions, total(weights)).mean()
        )
        metrics = {"critic_loss": critic_loss, "randomness": new.randomness().mean()}
        return critic_loss + temperature_loss + actor_loss, metrics


def _outcomes(old: Any, noise: Array) -> tuple[Array, Array]:
    """Each state's actions, and the logarithm of each one's share."""
    if isinstance(old, Categorical):
        return noise, old.logits[:, 0]
    return old.sample(noise), jnp.full(noise.shape[:2], -jnp.log(noise.shape[1]))


def _fit(old: Any, new: Any, actions: Array, weights: Float[Array, "batch actions"]) -> Array:
    """Σ_a weight log π(a|s) for each state, up to a constant.

    A Gaussian's gradient depends on the actions only through their weighted mean and spread.
    """
    if isinstance(old, Categorical):
        return total(weights * new.logits[:, 0])
    mass = total(weights)[:, None]
    shares, offsets = (weights / mass)[..., None], actions - old.mean
    shift, variance = (total(shares * x, axis=1)[:, None] for x in (offsets, offsets**2))
    moved = Gaussian(new.mean, old.log_deviation).log_probability(old.mean + shift)
    spread = Gaussian(old.mean, new.log_deviation).log_probability(old.mean + jnp.sqrt(variance))
    return mass * (moved + spread)
