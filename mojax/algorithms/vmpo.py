"""MO-V-MPO: V-MPO (Song et al., arXiv 1909.12238) with the per-objective E-step of MO-MPO
(Abdolmaleki et al., arXiv 2005.07513).

For each objective k, with advantages A_k and the top half D_k of the batch by them:

    ψ_k   = softmax over D_k of A_k / η_k
    L_η,k = η_k ε_k + η_k log mean_{D_k} exp(A_k / η_k)
    L_π   = -Σ_k Σ_{D_k} sg(ψ_k) log π(a|s)
    L_α   = α (ε_α - sg KL) + sg(α) KL,    KL = KL(π_old || π)

`Literal` is this loss, with ε_k = ε w_k. It barely steers: the top half pushes towards an objective
even when its ε_k is zero. `Scalarized` is the default, and its docstring lists the departures.
"""

import jax
import jax.numpy as jnp
from jax.lax import stop_gradient
from jaxtyping import Array, ArrayLike, Float

from mojax.algorithms.policy_loss import (
    Exploring,
    Minibatch,
    PolicyLoss,
    constraint_loss,
    positive,
    scalarize,
)
from mojax.distributions import Distribution
from mojax.normalize import Moments, reciprocal
from mojax.population import Shared
from mojax.settings import setting
from mojax.types import Box, PyTree, Spec


def expectation_step(
    advantages: Float[Array, "batch objectives"],
    temperatures: Float[Array, "objectives"],
    epsilons: Float[Array, "objectives"],
) -> tuple[Float[Array, "batch objectives"], Float[Array, ""]]:
    """Returns the sample weights sg(ψ_k), and the temperature loss Σ_k L_η,k."""
    threshold = jax.lax.top_k(advantages.T, len(advantages) // 2)[0][:, -1]
    top = advantages >= threshold
    logits = advantages / temperatures
    log_mean = jax.nn.logsumexp(logits, axis=0, where=top) - jnp.log(top.sum(axis=0))
    weights = jax.nn.softmax(logits, axis=0, where=top)
    return stop_gradient(weights), (temperatures * (epsilons + log_mean)).sum()


def solved_weights(advantages: Float[Array, "batch"], epsilon: ArrayLike) -> Float[Array, "batch"]:
    """Returns ψ = softmax(A / η) at the η that minimises L_η, where KL(ψ || uniform) = ε.

    That KL grows with 1 / η, so bisection finds it. The advantages' units do not matter.
    """
    standard = (advantages - advantages.max()) * reciprocal(advantages.std())

    def narrow(log_inverse: Array, width: Array) -> tuple[Array, None]:
        logits = jnp.exp(log_inverse) * standard
        mass = jnp.exp(logits)
        divergence = (mass * logits).sum() / mass.sum() - jnp.log(mass.mean())
        return log_inverse + jnp.where(divergence < epsilon, width, -width), None

    # Normal advantages would have 1 / η = sqrt(2 ε). Search a factor of e⁴ to either side of that.
    guess = jnp.log(2 * jnp.asarray(epsilon, advantages.dtype)) / 2
    log_inverse, _ = jax.lax.scan(narrow, guess, 2.0 ** -jnp.arange(-1, 9, dtype=guess.dtype))
    return jax.nn.softmax(jnp.exp(log_inverse) * standard)


class Literal(PolicyLoss):
    """The loss as published, with its duals learned by gradient descent."""

    epsilon: float = setting(0.1, "KL budget of the E-step, split by the preference", "(0, inf)")
    mean_bound: float = setting(0.01, "KL bound on the mean, or on a discrete policy", "(0, inf)")
    spread_bound: float = setting(1e-5, "KL bound on the spread of a Gaussian policy", "(0, inf)")
    initial_temperature: float = setting(0.01, "η at the start", "(0, inf)")
    dual_learning_rate: float = setting(1e-4, "Adam's step size for the duals", "[0, inf)")

    def init(self, spec: Spec) -> PyTree:
        return {
            "temperatures": jnp.full(len(spec.objectives), self.initial_temperature, "float32"),
            "multipliers": jnp.ones(_divergence_count(spec), "float32"),
        }

    def project(self, duals: PyTree) -> PyTree:
        return jax.tree.map(lambda dual: jnp.maximum(dual, 1e-8), duals)

    def targets(self, advantages: Array, weights: Array, values: Moments, shared: Shared) -> Array:
        return advantages * reciprocal(values.deviation)

    def __call__(
        self, duals: PyTree, new: Distribution, batch: Minibatch, weights: Array, progress: Array
    ) -> tuple[Array, dict[str, Array]]:
        sample_weights, temperature_loss = expectation_step(
            batch.targets, duals["temperatures"], self.epsilon * weights
        )
        fit = -(sample_weights.sum(axis=-1) * new.log_probability(batch.samples)).sum()
        divergences = batch.old.divergences(new).mean(axis=0)
        bounds = jnp.array([self.mean_bound, self.spread_bound][: len(divergences)], "float32")
        loss = fit + temperature_loss + constraint_loss(duals["multipliers"], divergences, bounds)
        return loss, {"divergence": divergences.sum(), "randomness": new.randomness().mean()}


class Scalarized(Exploring):
    """The default loss. It departs from `Literal` in four ways.

    1. One E-step runs on the weighted sum of the advantages, in the units of `scalarize`.
    2. All samples are kept, and η is solved for each batch.
    3. ψ's uniform part is only a noisy estimate of KL(π_old || π), so the exact KL replaces it.
    4. It has the two terms of `Exploring`.
    """

    epsilon: float = setting(0.1, "KL budget of the E-step", "(0, inf)")
    mean_bound: float = setting(0.01, "KL bound on the mean, or on a discrete policy", "(0, inf)")
    spread_bound: float = setting(1e-3, "KL bound on the spread of a Gaussian policy", "(0, inf)")

    def init(self, spec: Spec) -> PyTree:
        return jnp.full(_divergence_count(spec) + 1, -3, "float32")

    def targets(self, advantages: Array, weights: Array, values: Moments, shared: Shared) -> Array:
        scalar = scalarize(advantages, weights, values, shared)
        return len(scalar) * solved_weights(scalar, self.epsilon) - 1

    def __call__(
        self, duals: PyTree, new: Distribution, batch: Minibatch, weights: Array, progress: Array
    ) -> tuple[Array, dict[str, Array]]:
        divergences = batch.old.divergences(new).mean(axis=0)
        fit = divergences.sum() - (batch.targets * new.log_probability(batch.samples)).mean()
        bounds = jnp.array([self.mean_bound, self.spread_bound][: len(divergences)], "float32")
        loss = fit + constraint_loss(positive(duals[1:]), divergences, bounds)
        metrics = {"divergence": divergences.sum(), "randomness": new.randomness().mean()}
        return loss + self.guard(duals[0], new, progress), metrics


def _divergence_count(spec: Spec) -> int:
    return 2 if isinstance(spec.action_space, Box) else 1
