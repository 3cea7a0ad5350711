"""The best policies seen in a run, in a fixed amount of memory."""

from typing import Self

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, Int

from mojax import pareto
from mojax.types import PyTree


class Archive(struct.PyTreeNode):
    """Rows of policies, where each came from and how it did.

    Attributes:
        policy: What the actor needs.
        member: The member that trained it.
        generation: How many generations had finished by then.
        returns: Its mean returns on the selection episodes, which decide what is kept.
        monitored: The same on episodes that decide nothing, so that they are not flattering.
        valid: Which rows are in use.
    """

    policy: PyTree
    member: Int[Array, "rows"]
    generation: Int[Array, "rows"]
    returns: Float[Array, "rows objectives"]
    monitored: Float[Array, "rows objectives"]
    valid: Bool[Array, "rows"]

    def empty(self, size: int) -> Self:
        """Returns an archive of `size` unused rows like these."""
        return jax.tree.map(lambda x: jnp.zeros((size, *x.shape[1:]), x.dtype), self)

    def join(self, other: Self) -> Self:
        """Returns these rows, then those of `other`."""
        return jax.tree.map(lambda *parts: jnp.concatenate(parts), self, other)

    def best(self, size: int) -> Self:
        """Keeps `size` rows that stand for the front. Of equal returns, the earlier row stays."""
        rows, valid = pareto.thin(self.returns, self.valid, size)
        return jax.tree.map(lambda x: x[rows], self).replace(valid=valid)
