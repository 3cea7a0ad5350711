"""Multi-objective PPO (Schulman et al., 2017; Xu et al., ICML 2020). With ρ = π(a|s) / π_old(a|s):

    A   = Σ_k w_k A_k / scale_k, standardised over the batch
    L_π = -min(ρ A, clip(ρ, 1 - ε, 1 + ε) A)

Xu et al. weigh objectives in their own units, and have none of `Exploring`'s terms.
"""

import jax.numpy as jnp
from jaxtyping import Array

from mojax.algorithms.policy_loss import Exploring, Minibatch, scalarize
from mojax.distributions import Distribution
from mojax.normalize import Moments, reciprocal
from mojax.population import Shared
from mojax.settings import setting
from mojax.types import PyTree


class Proximal(Exploring):
    """The loss of `mo-ppo`, `conditioned-ppo`, `pgmorl` and `pfa`."""

    clip_range: float = setting(0.2, "how far PPO's probability ratio counts", "(0, inf)")

    def targets(self, advantages: Array, weights: Array, values: Moments, shared: Shared) -> Array:
        scalar = scalarize(advantages, weights, values, shared)
        return (scalar - scalar.mean()) * reciprocal(scalar.std())

    def __call__(
        self, duals: PyTree, new: Distribution, batch: Minibatch, weights: Array, progress: Array
    ) -> tuple[Array, dict[str, Array]]:
        change = new.log_probability(batch.samples) - batch.old.log_probability(batch.samples)
        ratio = jnp.exp(jnp.minimum(change, 10))
        clipped = ratio.clip(1 - self.clip_range, 1 + self.clip_range)
        gain = jnp.minimum(ratio * batch.targets, clipped * batch.targets).mean()
        metrics = {"clipped": (clipped != ratio).mean(), "randomness": new.randomness().mean()}
        return self.guard(duals, new, progress) - gain, metrics
