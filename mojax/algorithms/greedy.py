"""Q-learning on vector rewards, conditioned on the preference w. With other preferences W:

    (a*, w*) = argmax over actions a and w' in {w} + W of w · Q(s', a, w')
    y        = r + γ Qtarget(s', a*, w*)

With discrete actions Q is a dueling network, and the policy is greedy on it. With continuous ones
the only action tried for w' is an actor's π(s', w'), and that actor climbs w · Q(s, π(s, w), w), as
in DDPG (Lillicrap et al., 2016). Three methods differ in W and in how the error y - Q counts.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from mojax.algorithms.experience import Experience
from mojax.algorithms.replay_loss import Agent, Networks, ReplayLoss, Setup
from mojax.critics import pessimistic
from mojax.distributions import Categorical, Gaussian
from mojax.networks import Head
from mojax.population import Budget
from mojax.settings import setting
from mojax.sums import total, weighted
from mojax.types import Box, Discrete, Key, PyTree, Spec

_SATURATION = 1e-3  # weight of the actor's squared output, which would otherwise stick in the tanh
_SMOOTHING, _MOST_SMOOTHING = 0.2, 0.5  # of target actions, as in TD3


class Draws(NamedTuple):
    """What is random in an update: w, W, and the noise that smooths a continuous target."""

    weights: Float[Array, "batch objectives"]
    others: Float[Array, "others batch objectives"]
    noise: Float[Array, "batch actions"] | float = 0.0


class Greedy(ReplayLoss):
    """The loss with W empty, on the squared error of each objective."""

    action_noise: float = setting(
        0.2, "spread of exploring actions, or the chance of a random one", "(0, 1]"
    )

    def head(self, spec: Spec) -> Head:
        return "values" if isinstance(spec.action_space, Discrete) else "squashed"

    def twins(self, spec: Spec) -> int:
        return 0 if isinstance(spec.action_space, Discrete) else 1

    def fitted(self, budget: Budget) -> Mapping[str, Any]:
        """A few random actions in each episode, and on short tasks returns over one step.

        Between close routes, a return over several steps of another preference would mislead.
        """
        spec = budget.spec
        if isinstance(spec.action_space, Box):
            return {}
        noise = min(max(4 / spec.reach, 0.05), 0.7)
        # Long random spells would mostly end an episode before it gets anywhere new.
        short = {} if spec.long else {"return_steps": 1, "aimless_share": min(0.3, 4 / spec.reach)}
        return {"action_noise": noise, "layer_norm": spec.many, **short}

    def behaviour(
        self, key: Key, agent: Agent, features: Array, weights: Array, setup: Setup
    ) -> Categorical | Gaussian:
        return self._noisy(best(agent, features, weights, weights[None], setup)[0], setup)

    def draw(self, key: Key, setup: Setup, size: int) -> Draws:
        weights = setup.preferences(key, (1 + self._others, size))
        return Draws(weights[0], weights[1:])

    def __call__(
        self, learned: PyTree, agent: Agent, batch: Experience, draws: Draws, setup: Setup
    ) -> tuple[Array, dict[str, Array]]:
        networks, weights = Networks(*learned[0]), draws.weights
        inputs = setup.actor.inputs(agent.policy, batch.features, weights)
        errors = values(networks, inputs, batch.action, setup) - self.target(
            agent, batch, draws, setup
        )
        loss = (batch.usable * self.penalty(errors, weights, setup).sum(axis=0)).mean()
        metrics = {"critic_loss": loss, "errors": jnp.abs(weighted(weights, errors)).mean(axis=0)}
        if isinstance(setup.actor.action_space, Box):
            policy = setup.actor.distribution(networks.actor, inputs)
            utility = values(agent.networks, inputs, policy.mode(), setup).mean(axis=0) * weights
            loss += _SATURATION * (policy.mean**2).mean() - utility.sum(axis=-1).mean()
        return loss, metrics

    def target(
        self, agent: Agent, batch: Experience, draws: Draws, setup: Setup
    ) -> Float[Array, "batch objectives"]:
        """y. The online networks choose and the target ones value, as in double Q-learning."""
        candidates = jnp.concatenate([draws.weights[None], draws.others])
        action, chosen = best(agent, batch.next_features, draws.weights, candidates, setup)
        inputs = setup.actor.inputs(agent.policy, batch.next_features, chosen)
        later = values(agent.target, inputs, jnp.clip(action + draws.noise, -1, 1), setup)
        return batch.reward + batch.discount[:, None] * pessimistic(later, draws.weights)

    def penalty(self, errors: Array, weights: Array, setup: Setup) -> Array:
        return (errors**2).mean(axis=-1)

    @property
    def _others(self) -> int:
        return 0

    def _noisy(self, action: Array, setup: Setup) -> Categorical | Gaussian:
        if isinstance(setup.actor.action_space, Box):
            return Gaussian(action, jnp.full_like(action, jnp.log(self.action_noise)))
        chances = (1 - self.action_noise) * action + self.action_noise / action.shape[-1]
        return Categorical(jnp.log(chances))


class ConditionedNetwork(Greedy):
    """The loss of `cn-der` (Abels et al., ICML 2019). Each row trains under two preferences.

    One is fresh, as the active ones are, and the other is the earlier one that the row was
    collected under.
    """

    def __call__(
        self, learned: PyTree, agent: Agent, batch: Experience, draws: Draws, setup: Setup
    ) -> tuple[Array, dict[str, Array]]:
        twice = jax.tree.map(lambda x: jnp.concatenate([x, x]), batch)
        weights = jnp.concatenate([draws.weights, batch.preference])
        both = Draws(weights, weights[None][:0])
        loss, metrics = super().__call__(learned, agent, twice, both, setup)
        return loss, metrics | {"errors": metrics["errors"].reshape(2, -1).mean(axis=0)}


class Searching(Greedy):
    """The loss with W drawn for each row."""

    other_preferences: int = setting(
        2, "random preferences that the critics are also asked about", "[0, 64]", static=True
    )

    @property
    def _others(self) -> int:
        return self.other_preferences


class Envelope(Searching):
    """The loss of `envelope` (Yang et al., NeurIPS 2019), where W is drawn at random.

    Over the run it moves from the vector's error to the utility's:

        (1 - λ) |y - Q|² + λ (w · (y - Q))²
    """

    homotopy: float = setting(0.9, "share of the loss on utility alone, at the end", "[0, 1]")

    def penalty(self, errors: Array, weights: Array, setup: Setup) -> Array:
        share, vector = self.homotopy * setup.progress, super().penalty(errors, weights, setup)
        return (1 - share) * vector + share * weighted(weights, errors) ** 2


class Improvement(Searching):
    """The loss of `gpi-ls` (Alegre et al., AAMAS 2023), where w and W come from the support.

    Behaviour takes the same max as the target does: generalised policy improvement. Continuous
    actions get TD3's twin critics and smoothed targets (Fujimoto et al., 2018).
    """

    def twins(self, spec: Spec) -> int:
        return 2 * super().twins(spec)

    def behaviour(
        self, key: Key, agent: Agent, features: Array, weights: Array, setup: Setup
    ) -> Categorical | Gaussian:
        others = setup.preferences(key, (self.other_preferences, len(weights)))
        candidates = jnp.concatenate([weights[None], others])
        return self._noisy(best(agent, features, weights, candidates, setup)[0], setup)

    def draw(self, key: Key, setup: Setup, size: int) -> Draws:
        preference_key, noise_key = jax.random.split(key)
        draws = super().draw(preference_key, setup, size)
        if isinstance(setup.actor.action_space, Discrete):
            return draws
        noise = _SMOOTHING * setup.actor.noise(noise_key, (size,))
        return draws._replace(noise=noise.clip(-_MOST_SMOOTHING, _MOST_SMOOTHING))


def values(
    networks: Networks, inputs: Array, action: Array, setup: Setup
) -> Float[Array, "twins batch objectives"]:
    """Q of one action for each row, as `Actor.encode` gives it."""
    if isinstance(setup.actor.action_space, Box):
        return setup.critic.taken(networks.critic, inputs, action)
    return total(setup.actor.values(networks.actor, inputs) * action[..., None], axis=-2)[None]


def best(
    agent: Agent,
    features: Float[Array, "batch features"],
    weights: Float[Array, "batch objectives"],
    candidates: Float[Array, "candidates batch objectives"],
    setup: Setup,
) -> tuple[Float[Array, "batch actions"], Float[Array, "batch objectives"]]:
    """Returns (a*, w*) for each row, with the action as `Actor.encode` gives it."""
    actor, (count, batch, _) = setup.actor, candidates.shape
    inputs = actor.inputs(agent.policy, jnp.tile(features, (count, 1)), jnp.concatenate(candidates))
    weights = jnp.tile(weights, (count, 1))
    if isinstance(actor.action_space, Discrete):
        each = weighted(weights[:, None], actor.values(agent.networks.actor, inputs))
        actions, utilities = actor.encode(each.argmax(axis=-1)), each.max(axis=-1)
    else:
        actions = actor.distribution(agent.networks.actor, inputs).mode()
        first = setup.critic.taken(agent.critic[:1], inputs, actions)[0]
        utilities = weighted(weights, first)
    if count == 1:
        return actions, candidates[0]
    winners = utilities.reshape(count, batch).argmax(axis=0), jnp.arange(batch)
    return actions.reshape(count, batch, -1)[winners], candidates[winners]
