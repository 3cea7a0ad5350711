"""The best policies seen in a run, in a fixed amount of memory."""

from typing import Self

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, Int

from mojax import pareto, trees
from mojax.types import PyTree


class Archive(struct.PyTreeNode):
    """Rows of policies, where each came from and how it did.

    Attributes:
        stack: What the actor needs, for each agent.
        source: The row's agent. A conditioned one serves many rows.
        preference: What that agent is asked for, or was trained for.
        member: The member that trained it.
        generation: How many generations had finished by then.
        returns: Its mean returns on the selection episodes, which decide what is kept.
        monitored: The same on episodes that decide nothing, so that they are not flattering.
        valid: Which rows are in use.
    """

    stack: PyTree
    source: Int[Array, "rows"]
    preference: Float[Array, "rows objectives"]
    member: Int[Array, "rows"]
    generation: Int[Array, "rows"]
    returns: Float[Array, "rows objectives"]
    monitored: Float[Array, "rows objectives"]
    valid: Bool[Array, "rows"]

    @classmethod
    def of(
        cls, stack: PyTree, asked: Float[Array, "members each objectives"], generation: Array
    ) -> Self:
        """Returns an unscored row for each member of `stack` at each preference it is asked."""
        member = jnp.arange(len(asked), dtype="int32").repeat(asked.shape[1])
        preference = asked.reshape(len(member), -1)
        zeros, valid = jnp.zeros_like(preference), jnp.ones(len(member), bool)
        generations = jnp.full_like(member, generation)
        return cls(stack, member, preference, member, generations, zeros, zeros, valid)

    def empty(self, size: int) -> Self:
        """Returns an archive of `size` unused rows like these."""
        return jax.tree.map(lambda x: jnp.zeros((size, *x.shape[1:]), x.dtype), self)

    def join(self, other: Self) -> Self:
        """Returns these rows, then those of `other`."""
        other = other.replace(source=other.source + len(jax.tree.leaves(self.stack)[0]))
        return trees.join(self, other)

    def best(self, size: int) -> Self:
        """Keeps `size` rows that stand for the front. Of equal returns, the earlier row stays."""
        rows, valid = pareto.thin(self.returns, self.valid, size)
        kept = jax.tree.map(lambda x: x[rows], self.replace(stack=None))
        stack = jax.tree.map(lambda x: x[kept.source], self.stack)
        return kept.replace(stack=stack, source=jnp.arange(size, dtype="int32"), valid=valid)
