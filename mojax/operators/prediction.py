"""PGMORL's prediction model (Xu et al., ICML 2020): what a policy gains from training on a weight.

For each objective, the gain is taken to rise with that objective's weight w as

    gain = A tanh(a (w - b) / 2) + c,    A >= 0,  0.1 <= a <= 20,  -5 <= b <= 5

and is fitted to the records of policies with like returns, under a loss that forgives outliers.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from mojax.normalize import reciprocal

_NEIGHBOURS = 16  # records in a fit
_NEAREST = 4  # records that the kernel always reaches
_LEAST_REACH = 0.1  # on a front of size 1
_GRID, _ZOOMS, _REWEIGHTS = 7, 4, 4


class Records(NamedTuple):
    """Rounds of training: the returns before, the weights used, and the gain. NaN if unused."""

    start: Float[Array, "records objectives"]
    weights: Float[Array, "records objectives"]
    gain: Float[Array, "records objectives"]


class Curve(NamedTuple):
    """A, a, b and c."""

    height: Array
    steepness: Array
    middle: Array
    offset: Array

    def __call__(self, weight: Array) -> Array:
        return self.height * jnp.tanh(self.steepness * (weight - self.middle) / 2) + self.offset


def fit(weights: Array, gains: Array, trust: Array, tolerance: float = 0.1) -> Curve:
    """Minimises Σ sqrt(1 + (trust · error / tolerance)²) for one objective.

    A grid over (a, b) closes in on its best point. At each point the curve is linear in A and c,
    which reweighted least squares finds. A is at most the range of the gains.
    """
    counted = trust > 0
    most = gains.max(where=counted, initial=-jnp.inf) - gains.min(where=counted, initial=jnp.inf)

    def solve(log_steepness: Array, middle: Array) -> tuple[Array, Curve]:
        shape = Curve(jnp.float32(1), jnp.exp(log_steepness), middle, jnp.float32(0))
        basis = shape(weights)

        def refit(softness: Array, _: None) -> tuple[Array, Curve]:
            share = trust**2 / softness * reciprocal((trust**2 / softness).sum())
            centred = basis - share @ basis
            slope = share @ (centred * gains) / (share @ centred**2 + 1e-9)
            height = slope.clip(0, jnp.maximum(most, 0))
            curve = shape._replace(height=height, offset=share @ (gains - height * basis))
            errors = height * basis + curve.offset - gains
            return jnp.sqrt(1 + (trust * errors / tolerance) ** 2), curve

        softness, curves = jax.lax.scan(refit, jnp.ones_like(gains), length=_REWEIGHTS)
        return softness.sum(), jax.tree.map(lambda x: x[-1], curves)

    low, high = np.array([[np.log(0.1), -5], [np.log(20), 5]], "float32")
    offsets = np.indices((_GRID, _GRID), "float32").reshape(2, -1).T / (_GRID - 1) * 2 - 1

    def zoom(centre: Array, reach: Array) -> tuple[Array, Curve]:
        grid = jnp.clip(centre + reach * offsets, low, high)
        losses, curves = jax.vmap(solve)(*grid.T)
        return grid[losses.argmin()], jax.tree.map(lambda x: x[losses.argmin()], curves)

    # Weights lie in [0, 1], so the search for b starts around there.
    reaches = np.array([2.0, 0.75], "float32") * 0.5 ** np.arange(_ZOOMS, dtype="float32")[:, None]
    return jax.tree.map(lambda x: x[-1], jax.lax.scan(zoom, jnp.array([1, 0.5]), reaches)[1])


def predict(
    records: Records, returns: Float[Array, "objectives"], weights: Float[Array, "n objectives"]
) -> Float[Array, "n objectives"]:
    """The returns that a policy would have after training on each of `weights`."""
    distances = jnp.linalg.norm(records.start - returns + 0 * records.gain, axis=-1)
    closeness, rows = jax.lax.top_k(
        -jnp.nan_to_num(distances, nan=jnp.inf, posinf=jnp.inf), min(_NEIGHBOURS, len(distances))
    )
    near, known = jax.tree.map(lambda x: jnp.nan_to_num(x[rows]), records), jnp.isfinite(closeness)
    reach = jnp.where(known, -closeness, 0)[:_NEAREST].max(initial=_LEAST_REACH)
    trust = jnp.where(known, jnp.exp(-((closeness / reach) ** 2) / 2), 0)
    curves = jax.vmap(fit, (1, 1, None))(near.weights, near.gain, trust)
    return returns + curves(weights)
