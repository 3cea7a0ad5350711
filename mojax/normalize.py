"""Running means and spreads that assume nothing about units."""

from typing import Self

import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float


class Moments(struct.PyTreeNode):
    """The mean and variance of each column of the rows seen so far."""

    mean: Float[Array, "columns"]
    variance: Float[Array, "columns"]
    batches: Float[Array, ""]

    @classmethod
    def empty(cls, columns: int) -> Self:
        return cls(jnp.zeros(columns, "float32"), jnp.zeros(columns, "float32"), jnp.float32(0))

    @property
    def deviation(self) -> Float[Array, "columns"]:
        """The standard deviation, kept above the rounding noise of the mean."""
        return jnp.maximum(jnp.sqrt(self.variance), 1e-4 * jnp.abs(self.mean))

    @property
    def size(self) -> Float[Array, "columns"]:
        """The root mean square."""
        return jnp.hypot(self.mean, jnp.sqrt(self.variance))

    def update(self, rows: Float[Array, "rows columns"], memory: float = jnp.inf) -> Self:
        """Adds a batch. Batches weigh the same, and fade once there are `memory` of them."""
        batches = jnp.minimum(self.batches + 1, memory)
        share, shift = 1 / batches, rows.mean(axis=0) - self.mean
        variance = (1 - share) * (self.variance + share * shift**2) + share * rows.var(axis=0)
        return self.replace(mean=self.mean + share * shift, variance=variance, batches=batches)

    def standardize(self, rows: Float[Array, "... columns"]) -> Float[Array, "... columns"]:
        return (rows - self.mean) * reciprocal(self.deviation)

    def restore(self, rows: Float[Array, "... columns"]) -> Float[Array, "... columns"]:
        return rows * self.deviation + self.mean


def reciprocal(scale: Array) -> Array:
    """1 / `scale`, or 1 where it is zero. Adding a constant instead would favour some units."""
    return 1 / jnp.where(scale > 0, scale, 1)
