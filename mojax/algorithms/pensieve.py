"""Q-Pensieve (Hung et al., ICLR 2023): soft actor-critic on vector rewards, whose actor improves
against the best of several critics and preferences. With a' ~ π(·|s', λ) and a ~ π(·|s, λ):

    j*     = argmin_j λ · Qtarget_j(s', a', λ)
    y      = r + γ [Qtarget_j*(s', a', λ) - α log π(a'|s', λ)]
    critic = Σ_j Σ_i λ_i (Q_j,i(s, a, λ) - y_i)²
    actor  = α log π(a|s, λ) - max_{Q' in now + snapshots} max_{λ' in W} min_j λ · Q'_j(s, a, λ')

With W = {λ} and no snapshots it is multi-objective SAC. Beyond the paper: discrete actions are
summed over exactly, a snapshot is read in its own units and must win by a margin, and neighbours'
critics count as snapshots.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.lax import stop_gradient
from jaxtyping import Array, Float

from mojax.algorithms.experience import Experience
from mojax.algorithms.replay_loss import Agent, ReplayLoss, Setup
from mojax.critics import pessimistic
from mojax.population import Budget
from mojax.settings import setting
from mojax.snapshots import Best, Snapshots, indexed_max
from mojax.sums import total, weighted
from mojax.types import Box, Key, PyTree


class Draws(NamedTuple):
    """What is random in an update: λ, the rest of W, and the noise of a and a'."""

    weights: Float[Array, "batch objectives"]
    others: Float[Array, "others actor_batch objectives"]
    noise: Float[Array, "actor_batch actions"]
    next_noise: Float[Array, "batch actions"]


class Memory(NamedTuple):
    """The ring of snapshots, and the updates that are left until the next one is taken."""

    snapshots: Snapshots
    countdown: Array


class Pensieve(ReplayLoss):
    """The loss of `q-pensieve`, `pensieve-population`, `mo-sac` and `sac-grid`."""

    maximize = staticmethod(indexed_max)
    snapshots: int = setting(1, "earlier critics that the actor consults", "[0, 64]", static=True)
    snapshot_interval: int = setting(1000, "updates between snapshots", "[1, 1e9]", static=True)
    snapshot_start: int = setting(2000, "updates before snapshots begin", "[0, 1e9]", static=True)
    other_preferences: int = setting(
        1, "random preferences that the critics are also asked about", "[0, 64]", static=True
    )
    mixed_batches: bool = setting(True, "a preference per sample, not per batch", static=True)
    actor_share: float = setting(1.0, "share of a batch for the actor", "(0, 1]", static=True)
    snapshot_margin: float = setting(
        0.2, "share by which another critic must beat the current one", "[0, inf)"
    )
    initial_temperature: float = setting(0.02, "the temperature at the start", "(0, inf)")
    initial_entropy: float = setting(-0.5, "target entropy per action component, at the start")
    final_entropy: float = setting(-2.0, "target entropy per action component, at the end")
    dual_learning_rate: float = setting(3e-3, "Adam's step size for the duals", "[0, inf)")

    def fitted(self, budget: Budget) -> Mapping[str, Any]:
        """A long episode needs a policy that is robust, and a short one a policy that is exact."""
        initial, final = (0.6, 0.0) if budget.spec.long else (0.0, -2.0)
        return {"initial_entropy": initial, "final_entropy": final}

    def init(self, snapshot: PyTree) -> tuple[Array, Memory | None]:
        countdown = jnp.int32(self.snapshot_start + self.snapshot_interval)
        # A ring with no slots would do, but its empty arrays can crash XLA in JAX 0.11.
        ring = Snapshots.empty(snapshot, self.snapshots)
        memory = Memory(ring, countdown) if self.snapshots else None
        return jnp.log(jnp.float32(self.initial_temperature)), memory

    def project(self, duals: Array) -> Array:
        """Where no policy can meet the target entropy, the temperature must not run away."""
        return duals.clip(-14, 5)

    def draw(self, key: Key, setup: Setup, size: int) -> Draws:
        preference_key, noise_key = jax.random.split(key)
        fewer, objectives = math.ceil(self.actor_share * size), len(setup.centre)
        shape = 1 + self.other_preferences, size if self.mixed_batches else 1
        weights = setup.preferences(preference_key, shape)
        weights = jnp.broadcast_to(weights, (shape[0], size, objectives))
        noise = setup.actor.noise(noise_key, (fewer + size,))
        return Draws(weights[0], weights[1:, :fewer], noise[:fewer], noise[fewer:])

    def __call__(
        self, learned: PyTree, agent: Agent, batch: Experience, draws: Draws, setup: Setup
    ) -> tuple[Array, dict[str, Array]]:
        (parameters, critic), log_temperature = learned
        critic_loss = self.critic_loss(critic, agent, batch, draws, setup)
        actor_loss, metrics = self.actor_loss(parameters, agent, batch.features, draws, setup)
        surplus = stop_gradient(metrics["entropy"]) - self._target_entropy(setup)
        metrics |= {"critic_loss": critic_loss, "temperature": jnp.exp(agent.duals)}
        return critic_loss + actor_loss + log_temperature * surplus, metrics

    def critic_loss(
        self, critic: PyTree, agent: Agent, batch: Experience, draws: Draws, setup: Setup
    ) -> Array:
        actor, weights = setup.actor, draws.weights
        inputs = actor.inputs(agent.policy, batch.next_features, weights)
        policy = actor.distribution(agent.policy["parameters"], inputs)
        actions, chances, log_chances = policy.outcomes(draws.next_noise)
        values = setup.critic.values(agent.target.critic, inputs, actions)
        values = pessimistic(values, weights[:, None])
        values -= jnp.exp(agent.duals) * log_chances[..., None]
        target = batch.reward + batch.discount[:, None] * total(chances[..., None] * values, axis=1)
        inputs = actor.inputs(agent.policy, batch.features, weights)
        errors = setup.critic.taken(critic, inputs, batch.action) - target
        return (batch.usable * (weights * errors**2).sum(axis=(0, -1))).mean()

    def actor_loss(
        self, parameters: PyTree, agent: Agent, features: Array, draws: Draws, setup: Setup
    ) -> tuple[Array, dict[str, Array]]:
        features, weights = features[: len(draws.noise)], draws.weights[: len(draws.noise)]
        inputs = setup.actor.inputs(agent.policy, features, weights)
        policy = setup.actor.distribution(parameters, inputs)
        actions, chances, log_chances = policy.outcomes(draws.noise)
        critics = self.critics(agent, setup)
        candidates = jnp.concatenate([weights[None], draws.others])
        best = self._best(critics, agent, (features, actions, weights), candidates, setup)
        utility = best.utility.reshape(chances.shape)
        loss = (chances * (jnp.exp(agent.duals) * log_chances - utility)).sum(axis=1).mean()
        wins = jax.nn.one_hot(best.slot.ravel(), len(critics.filled), dtype="float32").mean(axis=0)
        return loss, {"entropy": -(chances * log_chances).sum(axis=1).mean(), "critic_wins": wins}

    def critics(self, agent: Agent, setup: Setup) -> Snapshots:
        """The current critics, then the member's own snapshots, then its neighbours' critics."""
        current = Snapshots.of(jax.tree.map(lambda x: x[None], agent.snapshot(setup.centre)))
        critics = current.join(agent.memory.snapshots) if self.snapshots else current
        if "critics" in setup.shared:
            neighbours = setup.shared["neighbours"][setup.member]
            theirs = setup.shared["critics"].take(neighbours)
            critics = critics.join(theirs.replace(filled=setup.shared["ahead"][setup.member]))
        margins = self.snapshot_margin * (jnp.arange(len(critics.filled)) > 0)
        return critics.replace(stack=critics.stack | {"margin": margins})

    def remember(self, agent: Agent, setup: Setup) -> Memory | None:
        if not self.snapshots:
            return None
        snapshots, countdown = agent.memory
        return Memory(
            snapshots.push(agent.snapshot(setup.centre), when=countdown == 1),
            jnp.where(countdown == 1, self.snapshot_interval, countdown - 1),
        )

    def _best(
        self, critics: Snapshots, agent: Agent, rows: PyTree, candidates: Array, setup: Setup
    ) -> Best:
        def critic(snapshot: PyTree, rows: PyTree, candidate: Array) -> Array:
            features, actions, weights = rows
            # A critic has only learned its own region, and in the units that it had at the time.
            candidate = setup.region.nearest(snapshot["centre"], candidate)
            inputs = setup.actor.inputs(snapshot, features, candidate)
            values = setup.critic.values(snapshot["critic"], inputs, actions)
            values *= snapshot["scale"] / agent.scale
            values = pessimistic(values, weights[:, None])
            utility = weighted(weights[:, None], values)[..., None]
            values -= snapshot["margin"] * jnp.abs(stop_gradient(utility))
            return values[:, 0] if isinstance(setup.actor.action_space, Box) else values

        return self.maximize(critics, critic, rows, rows[-1], candidates)

    def _target_entropy(self, setup: Setup) -> Array:
        each = self.initial_entropy + (self.final_entropy - self.initial_entropy) * setup.progress
        space = setup.actor.action_space
        if isinstance(space, Box):
            return each * space.size
        # As random as a component with that entropy: uniform on [-1, 1] is log 2.
        return jnp.minimum(jnp.exp(each) / 2, 1) * math.log(space.size)
