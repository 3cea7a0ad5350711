"""Action distributions. Noise is drawn apart from sampling, so a rollout draws it all at once."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float

from mojax.types import Key, Shape

# What an expectation over actions sums over: actions, their weights and log-probabilities.
Outcomes = tuple[
    Float[Array, "batch actions ..."], Float[Array, "batch actions"], Float[Array, "batch actions"]
]


class Gaussian(struct.PyTreeNode):
    """Independent normal components, on a scale where the action's bounds are -1 and 1."""

    mean: Float[Array, "*batch components"]
    log_deviation: Float[Array, "*batch components"]

    @staticmethod
    def noise(key: Key, shape: Shape) -> Array:
        return jax.random.normal(key, shape, "float32")

    def sample(self, noise: Array) -> Array:
        return self.mean + jnp.exp(self.log_deviation) * noise

    def mode(self) -> Array:
        return self.mean

    def explore(self, noise: Array, aimless: Array) -> Array:
        """Turns standard normal noise into a clipped sample, or if `aimless` a uniform one."""
        return jnp.where(aimless, _uniform(noise), self.sample(noise).clip(-1, 1))

    def log_probability(self, sample: Array) -> Float[Array, "*batch"]:
        distance = (sample - self.mean) * jnp.exp(-self.log_deviation)
        return -(distance**2 / 2 + self.log_deviation + math.log(2 * math.pi) / 2).sum(axis=-1)

    def divergences(self, new: Any) -> Float[Array, "*batch 2"]:
        """KL(self || new) if only the mean had moved, and if only the spread had."""
        shift = (new.mean - self.mean) * jnp.exp(-self.log_deviation)
        growth = new.log_deviation - self.log_deviation
        spread = growth + jnp.expm1(-2 * growth) / 2
        return jnp.stack([(shift**2 / 2).sum(axis=-1), spread.sum(axis=-1)], axis=-1)

    def randomness(self) -> Float[Array, "*batch"]:
        """The mean standard deviation: 0 is deterministic, 1 is about as wide as the bounds."""
        return jnp.exp(self.log_deviation.mean(axis=-1))

    def overshoot(self) -> Float[Array, "*batch"]:
        """How far the mean lies beyond the bounds, squared."""
        return (jax.nn.relu(jnp.abs(self.mean) - 1) ** 2).sum(axis=-1)


class Squashed(struct.PyTreeNode):
    """The tanh of independent normal components, which keeps a sample within the bounds."""

    mean: Float[Array, "*batch components"]
    log_deviation: Float[Array, "*batch components"]

    def mode(self) -> Array:
        return jnp.tanh(self.mean)

    def explore(self, noise: Array, aimless: Array) -> Array:
        """Turns standard normal noise into a sample, or if `aimless` a uniform one."""
        return jnp.where(aimless, _uniform(noise), self.outcomes(noise)[0][:, 0])

    def outcomes(self, noise: Array) -> Outcomes:
        """One sample that gradients pass through."""
        inner = self.mean + jnp.exp(self.log_deviation) * noise
        log_slope = 2 * (math.log(2) - inner - jax.nn.softplus(-2 * inner))
        surprise = noise**2 / 2 + self.log_deviation + math.log(2 * math.pi) / 2 + log_slope
        log_density = -surprise.sum(axis=-1, keepdims=True)
        return jnp.tanh(inner)[:, None], jnp.ones_like(log_density), log_density


class Categorical(struct.PyTreeNode):
    """A choice of one action, from normalised log-probabilities."""

    logits: Float[Array, "*batch actions"]

    @staticmethod
    def noise(key: Key, shape: Shape) -> Array:
        return jax.random.gumbel(key, shape, "float32")

    def sample(self, noise: Array) -> Array:
        return (self.logits + noise).argmax(axis=-1)

    def mode(self) -> Array:
        return self.logits.argmax(axis=-1)

    def explore(self, noise: Array, aimless: Array) -> Array:
        """Turns standard normal noise into a sample, or if `aimless` a uniform one."""
        gumbel = -jnp.log(-jax.scipy.special.log_ndtr(noise))
        return (jnp.where(aimless, 0, self.logits) + gumbel).argmax(axis=-1)

    def outcomes(self, noise: Array) -> Outcomes:
        """Every action, so that an expectation is exact."""
        actions = jnp.broadcast_to(jnp.arange(self.logits.shape[-1]), self.logits.shape)
        return actions, jnp.exp(self.logits), self.logits

    def log_probability(self, sample: Array) -> Float[Array, "*batch"]:
        chosen = sample[..., None] == jnp.arange(self.logits.shape[-1])
        return jnp.where(chosen, self.logits, 0).sum(axis=-1)

    def divergences(self, new: Any) -> Float[Array, "*batch 1"]:
        """KL(self || new)."""
        return (jnp.exp(self.logits) * (self.logits - new.logits)).sum(axis=-1, keepdims=True)

    def randomness(self) -> Float[Array, "*batch"]:
        """The entropy as a share of its maximum: 0 is deterministic, 1 is uniform."""
        entropy = -(jnp.exp(self.logits) * self.logits).sum(axis=-1)
        return entropy / math.log(max(self.logits.shape[-1], 2))

    def overshoot(self) -> Float[Array, "*batch"]:
        """Zero, as there are no bounds to lie beyond."""
        return jnp.zeros(self.logits.shape[:-1], self.logits.dtype)


Distribution = Gaussian | Categorical


def _uniform(normal: Array) -> Array:
    return jax.lax.erf(normal / math.sqrt(2))
