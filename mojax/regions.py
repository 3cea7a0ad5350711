"""Which preferences a member answers for: one point of the simplex, or a region of it."""

from typing import ClassVar

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, ArrayLike, Float

from mojax import preferences
from mojax.normalize import reciprocal
from mojax.settings import setting
from mojax.sums import total
from mojax.types import Key, Shape

Preference = Float[Array, "objectives"]

_GOLDEN = 0.618034  # its multiples fill [0, 1) evenly


def uniform(key: Key, shape: Shape) -> Float[Array, "*batch objectives"]:
    """Draws preferences uniformly from the simplex."""
    mass = jax.random.exponential(key, shape, "float32") + 1e-12
    return mass / total(mass)[..., None]


class Point(struct.PyTreeNode):
    """A member with one preference, which its networks need not be told."""

    conditioned: ClassVar[bool] = False
    selection_preferences: ClassVar[int] = 1
    final_preferences: ClassVar[int] = 1

    def sample(self, key: Key, centre: Preference, shape: Shape = ()) -> Array:
        return jnp.broadcast_to(centre, (*shape, len(centre)))

    def cover(self, centre: Preference, count: int) -> Float[Array, "count objectives"]:
        return jnp.broadcast_to(centre, (count, len(centre)))

    def sweep(self, centre: Preference) -> Float[Array, "1 objectives"]:
        return centre[None]

    def probes(self, centre: Preference, generation: ArrayLike) -> Float[Array, "1 objectives"]:
        return centre[None]

    def nearest(self, centre: Preference, weights: Array) -> Array:
        return weights


class Region(struct.PyTreeNode):
    """A conditioned member's preferences: the simplex, shrunk towards the member's own."""

    conditioned: ClassVar[bool] = True
    radius: float = setting(1.0, "size of a member's region; 1 is the whole simplex", "(0, 1]")
    selection_preferences: int = setting(
        2, "preferences per member and generation that guide training", "[1, 4096]", static=True
    )
    final_preferences: int = setting(
        100, "preferences per member that are tried for the front", "[1, 4096]", static=True
    )

    def sample(self, key: Key, centre: Preference, shape: Shape = ()) -> Array:
        """Draws uniformly from the region."""
        return self._shrink(centre, uniform(key, (*shape, len(centre))))

    def cover(self, centre: Preference, count: int) -> Float[Array, "count objectives"]:
        """Covers the region evenly, corners included."""
        return self._shrink(centre, jnp.asarray(preferences.spread(count, len(centre)), "float32"))

    def sweep(self, centre: Preference) -> Float[Array, "final objectives"]:
        return self.cover(centre, self.final_preferences)

    def probes(
        self, centre: Preference, generation: ArrayLike
    ) -> Float[Array, "selection objectives"]:
        """An evenly spaced few of the sweep, and other ones in each generation."""
        count = self.selection_preferences
        places = (jnp.arange(count) + jnp.float32(_GOLDEN) * generation % 1) / count
        return self.sweep(centre)[(places * self.final_preferences).astype("int32")]

    def nearest(self, centre: Preference, weights: Array) -> Array:
        """Brings preferences into the region, and leaves those inside it as they are."""
        mass = jnp.maximum(weights - (1 - self.radius) * centre, 0)
        return self._shrink(centre, mass * reciprocal(total(mass))[..., None])

    def _shrink(self, centre: Preference, whole: Array) -> Array:
        return (1 - self.radius) * centre + self.radius * whole
