"""What tells one on-policy method from another, and the parts that its losses share."""

from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
from flax import struct
from jax.lax import stop_gradient
from jaxtyping import Array, Float

from mojax.distributions import Distribution
from mojax.networks import Head
from mojax.normalize import Moments, reciprocal
from mojax.population import Budget, Shared
from mojax.settings import setting
from mojax.sums import weighted
from mojax.types import PyTree, Spec


class Minibatch(struct.PyTreeNode):
    """What a policy loss is computed on.

    Attributes:
        old: The policy that collected the samples.
        samples: What was drawn from it.
        targets: These samples' rows of what `PolicyLoss.targets` returned.
    """

    old: Distribution
    samples: Array
    targets: PyTree


class PolicyLoss(struct.PyTreeNode):
    """The actor's loss. It may learn `duals` beside the networks, at its `dual_learning_rate`."""

    def head(self, spec: Spec) -> Head:
        return "plain"

    def fitted(self, budget: Budget) -> Mapping[str, Any]:
        """Suggests values of its own settings, and of the iteration's."""
        return {}

    def init(self, spec: Spec) -> PyTree:
        """Returns the duals."""
        raise NotImplementedError

    def project(self, duals: PyTree) -> PyTree:
        """Brings the duals back into their range after a step."""
        return duals

    def targets(
        self,
        advantages: Float[Array, "batch objectives"],
        weights: Float[Array, "batch objectives"],
        values: Moments,
        shared: Shared,
    ) -> PyTree:
        """Turns advantages in the task's units into per-sample arrays, once for each batch."""
        raise NotImplementedError

    def __call__(
        self, duals: PyTree, new: Distribution, batch: Minibatch, weights: Array, progress: Array
    ) -> tuple[Array, dict[str, Array]]:
        """Returns the loss, and scalar metrics."""
        raise NotImplementedError


class Exploring(PolicyLoss):
    """A loss that keeps its policy exploring, in two ways. Its duals are logarithms.

    A constraint holds the policy's randomness above a floor that sinks to zero. And a mean beyond
    the action bounds, where no sample could bring it back, is penalised.
    """

    exploration: float = setting(1.0, "floor on the policy's randomness at the start", "[0, 1]")
    overshoot_penalty: float = setting(
        0.01, "weight of a mean beyond the action bounds", "[0, inf)"
    )
    dual_learning_rate: float = setting(0.05, "Adam's step size for the log-duals", "[0, inf)")

    def init(self, spec: Spec) -> PyTree:
        return jnp.full(1, -3, "float32")

    def project(self, duals: PyTree) -> PyTree:
        return duals.clip(-7, 7)

    def guard(self, log_multiplier: Array, new: Distribution, progress: Array) -> Array:
        floor = self.exploration * (1 - progress)
        shortfall = constraint_loss(positive(log_multiplier), -new.randomness().mean(), -floor)
        return shortfall + self.overshoot_penalty * new.overshoot().mean()


def scalarize(advantages: Array, weights: Array, values: Moments, shared: Shared) -> Array:
    """Σ_k w_k A_k / scale_k, where `shared["scale"]` is the extent of the front.

    A preference then means the same trade-off for every member, whatever the rewards' units. Until
    the front has an extent in an objective, the size of its values stands in.
    """
    scale = shared.get("scale", jnp.zeros_like(values.size))
    return weighted(weights, advantages * reciprocal(jnp.where(scale > 0, scale, values.size)))


def constraint_loss(multipliers: Array, costs: Array, bounds: Array) -> Float[Array, ""]:
    """The Lagrangian of constraints `costs` <= `bounds`. It trains multipliers and policy."""
    return (
        multipliers * (bounds - stop_gradient(costs)) + stop_gradient(multipliers) * costs
    ).sum()


def positive(logarithms: Array) -> Array:
    """The exponential in value, with the gradient of `logarithms`, so that a small one can grow."""
    return stop_gradient(jnp.exp(logarithms)) + (logarithms - stop_gradient(logarithms))
